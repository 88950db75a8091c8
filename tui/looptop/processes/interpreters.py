"""Tells which interpreter a process runs, from its files alone. Nothing is run, since it may be another user's."""

import mmap
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from looptop.processes.linux import root_of

_PYTHON = re.compile(r"/(?:lib)?python(\d\.\d+)[a-z]*(?:\.so[.\d]*)?(?: \(deleted\))?$", re.MULTILINE)
_PYTHON_MODULE = re.compile(r"\.cpython-(\d)(\d+)[a-z]*-")
_NODE_LIBRARY = re.compile(r"/\S*/libnode\.so[.\d]*$", re.MULTILINE)
_NODE_VERSION = re.compile(rb"node\.js/v(\d+\.\d+\.\d+)")

_node_versions: dict[tuple[int, int, int], str | None] = {}  # by file, since many processes run one binary


class Interpreter(NamedTuple):
    runtime: str
    version: str | None

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split("."))) if self.version else ()


def identify(process: psutil.Process) -> Interpreter | None:
    program, mapped = process.name(), ""
    with suppress(psutil.AccessDenied):
        program = process.exe() or program
    name = os.path.basename(program)
    with suppress(OSError):
        mapped = Path(f"/proc/{process.pid}/maps").read_text(errors="replace")
    if name in ("node", "nodejs"):
        library = _NODE_LIBRARY.search(mapped)
        binary = root_of(process.pid) / library[0][1:] if library else Path(f"/proc/{process.pid}/exe")
        return Interpreter("node", _node_version(binary))
    if found := _PYTHON.search(f"/{name}\n{mapped}"):
        return Interpreter("python", found[1])
    if name.lower().startswith("python"):
        module = _PYTHON_MODULE.search(mapped)
        return Interpreter("python", f"{module[1]}.{module[2]}" if module else None)
    return None


def _node_version(binary: Path) -> str | None:
    try:
        found = binary.stat()
        key = found.st_dev, found.st_ino, found.st_mtime_ns
        if key not in _node_versions:
            _node_versions[key] = _search_for_version(binary)
        return _node_versions[key]
    except (OSError, ValueError):
        return None


def _search_for_version(binary: Path) -> str | None:
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        version = _NODE_VERSION.search(data)
        return version[1].decode() if version else None
