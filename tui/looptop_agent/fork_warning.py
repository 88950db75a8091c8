"""Keeps the agent's thread from causing Python's warning about forking with threads."""

import sys
import threading
import warnings
from contextlib import suppress
from typing import Any


class ForkWarning:
    """From 3.12, a fork warns if the process has threads. Ours is safe to fork, and must not cause the warning."""

    def __init__(self) -> None:
        self._filters: list[Any] = []

    def suppress(self) -> None:
        if sys.version_info >= (3, 12) and threading.active_count() == 1:
            self.restore()
            with suppress(Exception):
                warnings.filterwarnings("ignore", r"This process \(pid=\d+\) is multi-threaded", DeprecationWarning)
                self._filters.append((warnings.filters, warnings.filters[0]))

    def restore(self) -> None:
        """Called a little later, since some versions warn only after the fork's own hooks have run."""
        with suppress(IndexError, ValueError):
            filters, ours = self._filters.pop()
            filters.remove(ours)
