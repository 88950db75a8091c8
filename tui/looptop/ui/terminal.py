"""Lets the dashboard outlive its terminal, long enough to end the command and write the report."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


@contextmanager
def surviving_hang_up() -> Iterator[None]:
    """Textual's writer thread dies on the first failed write, and the app then waits for it for ever."""
    original = sys.__stderr__
    with io.TextIOWrapper(io.BufferedWriter(_Forgiving(2, "w", closefd=False)), "utf-8", "replace") as forgiving:
        sys.__stderr__ = forgiving  # type: ignore[misc]
        try:
            yield
        finally:
            sys.__stderr__ = original  # type: ignore[misc]
