"""Tells which interpreter a process runs, from its files alone. Nothing is run, since it may be another user's."""

import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from looptop.processes.files import files_of

_PYTHON = re.compile(r"/(?:lib)?python(\d\.\d+)[a-z]*(?:\.so[.\d]*)?(?: \(deleted\))?$", re.MULTILINE)
_PYTHON_MODULE = re.compile(r"\.cpython-(\d)(\d+)[a-z]*-")
_NODE_LIBRARY = re.compile(r"/\S*/libnode\.so[.\d]*$", re.MULTILINE)
_NODE_VERSION = re.compile(rb"node\.js/v(\d+\.\d+\.\d+)")

_UNSUPPORTED = {"deno": "Deno", "bun": "Bun", "bunx": "Bun"}

_node_versions: dict[tuple[int, int, int], str | None] = {}  # by file, since many processes run one binary


class Interpreter(NamedTuple):
    runtime: str
    version: str | None

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split("."))) if self.version else ()


def why_unsupported(programs: Iterable[str]) -> str | None:
    """A sentence, if one of these is another runtime for JavaScript."""
    for name in filter(None, (_UNSUPPORTED.get(os.path.basename(program)) for program in programs)):
        return (
            f"looptop does not support {name}, which reports no ELU and lets no thread interrupt another. "
            "Run the app with Node.js 20 or later."
        )
    return None


def program_names(processes: Iterable[psutil.Process]) -> Iterator[str]:
    for process in processes:
        with suppress(psutil.Error):
            yield process.name()


def identify(process: psutil.Process) -> Interpreter | None:
    program, mapped = process.name(), ""
    with suppress(psutil.AccessDenied):
        program = process.exe() or program
    name = os.path.basename(program)
    with suppress(OSError):
        mapped = Path(f"/proc/{process.pid}/maps").read_text(errors="replace")
    if name in ("node", "nodejs"):
        return Interpreter("node", _node_version(process, _NODE_LIBRARY.search(mapped)))
    if found := _PYTHON.search(f"/{name}\n{mapped}"):
        return Interpreter("python", found[1])
    if name.lower().startswith("python"):
        module = _PYTHON_MODULE.search(mapped)
        return Interpreter("python", f"{module[1]}.{module[2]}" if module else None)
    return None


def _node_version(process: psutil.Process, library: re.Match[str] | None) -> str | None:
    try:
        with files_of(process).open(library[0]) if library else open(f"/proc/{process.pid}/exe", "rb") as binary:
            found = os.fstat(binary.fileno())
            key = found.st_dev, found.st_ino, found.st_mtime_ns
            if key not in _node_versions:
                _node_versions[key] = _search_for_version(binary.fileno())
        return _node_versions[key]
    except (OSError, ValueError):
        return None


def _search_for_version(binary: int) -> str | None:
    with mmap.mmap(binary, 0, prot=mmap.PROT_READ) as data:
        version = _NODE_VERSION.search(data)
        return version[1].decode() if version else None
