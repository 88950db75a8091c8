"""Reads the source around a blamed line. The path comes from the watched process, so it may be anything."""

import os
import re
from functools import lru_cache

from looptop.errors import reason
from looptop.model.code.excerpt import Excerpt
from looptop.processes.files import OWN_FILES, Files

_MAX_BYTES = 2 * 1024 * 1024
_CONTEXT_LINES = 8
_MAX_COLUMNS = 240
_MAX_IMPORTS = 100
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., ]+))", re.MULTILINE)


def read_excerpt(file: str, line: int, process_started: float, files: Files = OWN_FILES) -> Excerpt:
    """`process_started` is in seconds since the epoch."""
    if not file.startswith("/") or "\0" in file:
        return Excerpt(file, line, problem="This code has no source file.")
    try:
        with files.open(file) as source:
            found = os.fstat(source.fileno())
            if not 0 < found.st_size <= _MAX_BYTES:
                return Excerpt(file, line, problem="The source is not shown: it is empty, or over 2 MB.")
            lines, imports = _parse(source.read(found.st_size))
    except OSError as error:
        return Excerpt(file, line, problem=f"The source cannot be read: {reason(error)}.")
    if not 1 <= line <= len(lines):
        return Excerpt(file, line, problem="The file has changed since it was loaded, and no longer has this line.")
    first = max(line - _CONTEXT_LINES, 1)
    shown = tuple(each[:_MAX_COLUMNS] for each in lines[first - 1 : line + _CONTEXT_LINES])
    changed = found.st_mtime > process_started
    problem = "The file has changed since the process started, so the lines may have moved." if changed else None
    return Excerpt(file, line, first, shown, imports, problem)


@lru_cache(maxsize=32)
def _parse(data: bytes) -> tuple[list[str], frozenset[str]]:
    """A file's lines, and the names that it imports. A profile asks for many lines of a few large files."""
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    imports = [name for found_names in _IMPORT.findall(text) for name in re.findall(r"\w+", " ".join(found_names))]
    return text.removesuffix("\n").split("\n"), frozenset(imports[:_MAX_IMPORTS])
