"""A process and its descendants."""

from contextlib import suppress

import psutil


def members(root: psutil.Process) -> list[psutil.Process]:
    """Without looptop and its helpers, which are among the children of the shell that it was started from."""
    tree = [root, *descendants(root)]
    if (ourselves := psutil.Process()) in tree:
        ours = {ourselves, *descendants(ourselves)}
        return [each for each in tree if each not in ours]
    return tree


def descendants(root: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return root.children(recursive=True)
    return []


def is_running(process: psutil.Process) -> bool:
    """False for a zombie, and for a later process with the same PID."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
