"""A process and its descendants."""

from contextlib import suppress

import psutil

_AFRESH_EVERY = 30  # list the members afresh after this many calls, or a reused PID would go unnoticed


class Tree:
    """Follows the members cheaply: listing them afresh reads the parent of every process on the machine."""

    def __init__(self, root: psutil.Process) -> None:
        self._root = root
        self._members: list[psutil.Process] = []
        self._pids: set[int] = set()
        self._looks = 0

    def members(self) -> list[psutil.Process]:
        """Some may have ended."""
        before, self._pids = self._pids, set(psutil.pids())
        if self._looks % _AFRESH_EVERY == 0 or self._has_child_among(self._pids - before):
            self._members = members(self._root)
        self._looks += 1
        return [each for each in self._members if each.pid in self._pids]

    def _has_child_among(self, pids: set[int]) -> bool:
        parents = {each.pid for each in self._members}
        for pid in pids:
            with suppress(psutil.Error):
                if psutil.Process(pid).ppid() in parents:
                    return True
        return False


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
