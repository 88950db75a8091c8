"""Joins the sources to the model. Screens and reports get all their figures from here."""

import os
import socket
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from looptop.errors import LooptopError, reason
from looptop.model.events import Event, Reset
from looptop.model.model import Model
from looptop.model.settings import Settings
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.sources import sockets
from looptop.sources.clock import now
from looptop.sources.collector import Collector
from looptop.sources.link import Link
from looptop.wire.messages import RunScenario


class _SharedModel:
    """The collector's thread writes to the model, and the UI's reads it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.lock = threading.Lock()

    def apply(self, event: Event) -> None:
        with self.lock:
            self.model.apply(event)

    def running_loops(self, source: int) -> list[int]:
        with self.lock:
            return self.model.running_loops(source)

    def unread_lines(self, source: int) -> list[tuple[str, int]]:
        with self.lock:
            return self.model.unread_lines(source)


class Monitor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._epoch = datetime.now(UTC) - timedelta(milliseconds=now())
        self._shared = _SharedModel(Model(settings, now()))
        self._collector = Collector(self._shared, settings.threshold_ms)

    def __enter__(self) -> Self:
        self._collector.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._collector.stop()

    @property
    def links(self) -> list[Link]:
        return self._collector.links

    @property
    def failure(self) -> str | None:
        """Why an agent was given up, if one was."""
        return self._collector.failure

    def listen(self) -> Path:
        """Open the socket that launched agents dial."""
        path = sockets.own_folder() / f"run-{os.getpid()}.sock"
        sockets.sweep()
        try:
            self._collector.listen(path)
        except OSError as error:
            raise LooptopError(
                f"Cannot listen on {path}: {reason(error)}. Set LOOPTOP_DIR to another folder."
            ) from None
        return path

    def add(self, connection: socket.socket, name: str) -> Link:
        return self._collector.add(connection, name)

    def snapshot(self) -> Snapshot:
        with self._shared.lock:
            return self._shared.model.snapshot()

    def finish(self) -> Snapshot:
        """Stop watching, and give the last word."""
        self._collector.stop()
        self._shared.model.end()
        return self.snapshot()

    def reset(self) -> None:
        self._shared.apply(Reset(now()))

    def run_scenario(self, loop: LoopSnapshot, name: str) -> None:
        self._collector.send(loop.source, RunScenario(name))

    def wall_time(self, at: float) -> datetime:
        return self._epoch + timedelta(milliseconds=at)
