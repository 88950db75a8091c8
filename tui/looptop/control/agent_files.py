"""Copies of the agents, for processes that cannot read looptop's own."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import looptop_agent
from looptop.errors import LooptopError, reason
from looptop.processes.files import files_of
from looptop_agent.transport.folder import UnsafeFolderError, check_folder

_INSTALLED = Path(looptop_agent.__path__[0])
_PLACES = ("/tmp", "/dev/shm")  # a container whose root is read-only can still write to the second


def _contents() -> dict[Path, bytes]:
    files = sorted(path for path in _INSTALLED.rglob("*") if path.suffix in (".py", ".js", ".json"))
    return {path.relative_to(_INSTALLED.parent): path.read_bytes() for path in files}


def write_agents(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with _opened(os.path.realpath(folder)) as top:
        _write_tree(top, _contents())
    return folder / _INSTALLED.name


def agents_for(process: psutil.Process) -> Path:
    """Copies the agents to where the process can read them, and returns the path as it sees it.

    inject.py is put beside the copy.
    """
    problems = []
    for place in _PLACES:
        try:
            return _copy_into(process, place)
        except OSError as error:
            problems.append(f"{place} ({reason(error)})")
    raise LooptopError(
        f"Cannot attach to {process.pid}: the agent cannot be copied to its {' or its '.join(problems)}. "
        "Mount a tmpfs or an emptyDir at its /tmp."
    )


def _copy_into(process: psutil.Process, place: str) -> Path:
    contents = _contents()
    digest = hashlib.sha256(b"".join(contents.values())).hexdigest()[:12]
    # The copy is never removed, since an agent loads some files later. Only looptop's user can change it.
    folder = Path(place, f"looptop-agent-{os.geteuid()}-{digest}")
    package = folder / _INSTALLED.name
    loader = contents[Path(_INSTALLED.name, "boot", "inject.py")] + f"\n\nload_soon({str(package)!a})\n".encode()
    with files_of(process).writable_folder(place) as parent:
        if not os.path.lexists(reached := f"/proc/self/fd/{parent}/{folder.name}"):
            _write_whole(parent, folder.name, contents | {Path("inject.py"): loader})
        check_folder(reached, os.geteuid())
    return package


def _write_whole(parent: int, name: str, contents: Mapping[Path, bytes]) -> None:
    os.mkdir(draft := f"looptop-agent-{secrets.token_hex(8)}", 0o700, dir_fd=parent)
    with _opened(draft, parent) as top:
        if os.fstat(top).st_uid != os.geteuid() or os.listdir(top):
            raise UnsafeFolderError("another user replaced the new folder")
        try:
            _write_tree(top, contents)
            os.fchmod(top, 0o755)
            with suppress(OSError):  # another looptop was quicker
                os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True, dir_fd=parent)


def _write_tree(folder: int, contents: Mapping[Path, bytes]) -> None:
    """Links are never followed. New files are readable by all, since an image seldom runs as the user who built it."""
    existing = set(os.listdir(folder))
    for name in sorted({path.parts[0] for path in contents}):
        if Path(name) in contents:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            with open(os.open(name, flags, dir_fd=folder), "wb") as file:
                if name not in existing:
                    os.fchmod(file.fileno(), 0o644)
                file.write(contents[Path(name)])
            continue
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
        with _opened(name, folder) as inner:
            if name not in existing:
                os.fchmod(inner, 0o755)
            within = {path.relative_to(name): data for path, data in contents.items() if path.parts[0] == name}
            _write_tree(inner, within)


@contextmanager
def _opened(name: str, parent: int | None = None) -> Iterator[int]:
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)
