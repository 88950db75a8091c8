"""Times the garbage collector."""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from looptop_agent.app_errors import gc_callback
from looptop_agent.transport.protocol import Message, now

_OLDEST_GENERATION = 2


class GcClock:
    def __init__(self, announce: Callable[[Message], None]) -> None:
        self.total_ms = 0.0
        self._count = 0
        self._longest_ms = 0.0
        self._began: float | None = None
        self._announce = announce
        self._phases: dict[str, dict[str, int]] = {}  # that the collector has reached, and that are not yet counted
        self._callbacks: list[Any] = []
        self.install()

    def install(self) -> None:
        self._began = None
        self._callbacks = [self._phases.__setitem__, gc_callback(self._on_collection)]
        gc.callbacks.extend(self._callbacks)

    def read_ms(self) -> float:
        """With a collection in progress: other threads get the GIL in its finalizers, and in our callback."""
        began = self._began
        return self.total_ms + (0 if began is None else now() - began)

    def describe(self) -> Message:
        return {"count": self._count, "total": round(self.total_ms, 2), "longest": round(self._longest_ms, 2)}

    def remove(self) -> None:
        while self._callbacks:
            with suppress(ValueError):
                gc.callbacks.remove(self._callbacks.pop())

    def _on_collection(self) -> None:
        if not self._phases:
            return
        at, began = now(), self._began
        phase, info = self._phases.popitem()
        self._phases.clear()
        if phase == "start":
            self._began = at
        elif began is not None:
            self._began = None
            self.total_ms += at - began
            self._count += 1
            self._longest_ms = max(self._longest_ms, at - began)
        # A full collection silences the agent. Told in advance, a reader does not blame a line for it.
        if info["generation"] == _OLDEST_GENERATION:
            self._announce({"type": "collecting", "at": round(at, 2), "done": phase != "start"})
