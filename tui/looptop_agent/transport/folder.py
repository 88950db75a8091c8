"""The folder of sockets. Agents and readers share these rules, so neither trusts what the other would refuse."""

import os
import stat


class UnsafeFolderError(OSError):
    """Somebody else could plant a socket in the folder. The message is the reason."""


def socket_folder() -> str:
    return os.path.abspath(os.environ.get("LOOPTOP_DIR") or default_folder(os.geteuid()))


def default_folder(uid: int) -> str:
    return f"/tmp/looptop-{uid}"


def check_folder(path: str, uid: int) -> None:
    found = os.lstat(path)
    if stat.S_ISLNK(found.st_mode):
        raise UnsafeFolderError("it is a symbolic link")
    if not stat.S_ISDIR(found.st_mode):
        raise UnsafeFolderError("it is not a folder")
    if found.st_uid != uid:
        raise UnsafeFolderError(f"it belongs to user {found.st_uid}, not to user {uid}")
    if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise UnsafeFolderError("other users can write to it")


def prepare_folder(path: str) -> str:
    if not os.path.lexists(path):
        os.makedirs(path, 0o700, exist_ok=True)
    check_folder(path, os.geteuid())
    return path
