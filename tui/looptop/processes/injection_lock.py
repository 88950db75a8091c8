"""Lets one looptop at a time inject into a process. The lock is on its /proc folder, so no file is left behind."""

import fcntl
import os


def try_lock(pid: int) -> int | None:
    """A descriptor, which holds the lock until it and all its copies are closed. None if another has the lock."""
    folder = os.open(f"/proc/{pid}", os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(folder)
        return None
    except OSError:  # a sandbox's /proc may have no locks
        pass
    return folder


def is_locked(pid: int) -> bool:
    if (lock := try_lock(pid)) is not None:
        os.close(lock)
    return lock is None
