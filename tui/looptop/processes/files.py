"""Files as a watched process sees them: under its own root, and with no more right than its user has.

A path that a process names may lead anywhere. So each step of it is opened by itself, and links are followed here,
not by the kernel, which would follow them from looptop's root and with looptop's rights.
"""

import errno
import os
import pwd
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import psutil

from looptop.processes import linux
from looptop.processes.system import system

_MAX_LINKS = 40  # as in Linux
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


class NotPlainFileError(OSError):
    pass


class User(NamedTuple):
    uid: int
    groups: frozenset[int]

    def may(self, access: int, found: os.stat_result) -> bool:
        """`access` is made of os.R_OK, os.W_OK and os.X_OK."""
        shift = 6 if found.st_uid == self.uid else 3 if found.st_gid in self.groups else 0
        return found.st_mode >> shift & access == access


class Files(NamedTuple):
    root: Path = Path("/")
    user: User | None = None  # None where looptop's own rights are no greater

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        """A plain file, for reading."""
        with self._parent(path) as (folder, name):
            # Opening a device may do something, so its kind is checked before, and again after.
            self._check_plain(os.stat(name, dir_fd=folder, follow_symlinks=False))
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
        with open(fd, "rb") as file:
            self._check_plain(os.fstat(fd))
            yield file

    @contextmanager
    def writable_folder(self, path: str) -> Iterator[int]:
        with self._parent(f"{path}/.") as (folder, _):
            self._check(os.W_OK, os.fstat(folder))
            yield folder

    @contextmanager
    def _parent(self, path: str) -> Iterator[tuple[int, str]]:
        """The folder that holds the path's last step, and that step's name, once all links have been followed."""
        steps, links = path.split("/")[::-1], 0
        with ExitStack() as opened:
            folders = [os.open(self.root, _FOLDER)]
            opened.callback(os.close, folders[0])
            name = "."
            while steps:
                self._check(os.X_OK, os.fstat(folders[-1]))
                name = steps.pop() or "."
                if name in (".", ".."):
                    del folders[max(len(folders) - (name == ".."), 1) :]
                    name = "."
                elif stat.S_ISLNK(os.stat(name, dir_fd=folders[-1], follow_symlinks=False).st_mode):
                    if (links := links + 1) > _MAX_LINKS:
                        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                    target = os.readlink(name, dir_fd=folders[-1])
                    steps += target.split("/")[::-1]
                    folders = folders[:1] if target.startswith("/") else folders
                elif steps:
                    folders.append(os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folders[-1]))
                    opened.callback(os.close, folders[-1])
            yield folders[-1], name

    def _check_plain(self, found: os.stat_result) -> None:
        if not stat.S_ISREG(found.st_mode):
            raise NotPlainFileError("it is not a plain file")
        self._check(os.R_OK, found)

    def _check(self, access: int, found: os.stat_result) -> None:
        if self.user and not self.user.may(access, found):
            raise PermissionError(errno.EACCES, "permission denied to the process's own user")


OWN_FILES = Files()


def files_of(process: psutil.Process) -> Files:
    """Raises psutil.Error."""
    root, uid = system.root_of(process.pid), process.uids().effective
    return Files(root, None if uid in (0, os.geteuid()) else User(uid, _groups(process, uid)))


def _groups(process: psutil.Process, uid: int) -> frozenset[int]:
    groups = [process.gids().effective]
    if (listed := linux.status_field(Path(f"/proc/{process.pid}"), "Groups")) is not None:
        return frozenset([*groups, *map(int, listed)])
    with suppress(KeyError):
        groups = os.getgrouplist(pwd.getpwuid(uid).pw_name, groups[0])
    return frozenset(groups)


def only_root_can_change(path: str) -> bool:
    """The file, and the folders that lead to it. In a sticky folder, such as /tmp, others cannot replace it."""
    try:
        real = Path(os.path.realpath(path))
        found = [each.stat() for each in (real, *real.parents)]
    except OSError:
        return False
    shared = [each for each in found if each.st_mode & stat.S_IWOTH or (each.st_mode & stat.S_IWGRP and each.st_gid)]
    is_sticky = all(stat.S_ISDIR(each.st_mode) and each.st_mode & stat.S_ISVTX for each in shared)
    return is_sticky and not any(each.st_uid for each in found)
