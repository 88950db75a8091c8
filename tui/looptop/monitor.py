"""Joins the sources to the model. Screens and reports get all their figures from here."""

import os
import socket
import threading
import time
from pathlib import Path
from typing import Protocol, Self

from looptop.errors import LooptopError, reason
from looptop.model.account import Report, Totals
from looptop.model.events import Event, Finished, Notice, Reset
from looptop.model.model import Model
from looptop.model.settings import Settings
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.recording.file import RecordingFile
from looptop.recording.format import new_header
from looptop.recording.recorder import Recorder
from looptop.recording.tape import Tape
from looptop.sources import sockets
from looptop.sources.clock import now
from looptop.sources.collector import Collector
from looptop.sources.link import Link
from looptop.wire.messages import RunScenario
from looptop.words import printable


class Feed(Protocol):
    """What the dashboard shows: a live monitor, or a recording that is being played."""

    def snapshot(self) -> Snapshot: ...
    def glance(self, loop_id: str | None) -> Snapshot: ...
    def has_stall(self) -> bool: ...
    def reset(self) -> None: ...
    def save(self, path: Path) -> None: ...


class _SharedModel:
    """The collector's thread writes to the model, and the UI's reads it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.lock = threading.Lock()
        self.recorder: Recorder | None = None

    def apply(self, event: Event) -> None:
        with self.lock:
            matters = self.model.apply(event)
            if self.recorder:
                self.recorder.add(event, matters)

    def running_loops(self, source: int) -> list[int]:
        with self.lock:
            return self.model.running_loops(source)

    def unread_lines(self, source: int) -> list[tuple[str, int]]:
        with self.lock:
            return self.model.unread_lines(source)


class Monitor:
    def __init__(self, settings: Settings, record_to: RecordingFile | None = None, can_save: bool = False) -> None:
        self.settings = settings
        self._header = header = new_header(now(), round(time.time() * 1000 - now(), 2), settings)
        self._shared = _SharedModel(Model(settings, header.start))
        if record_to or can_save:
            self._shared.recorder = Recorder(header, record_to, Tape(header) if can_save else None, self.tell)
        self._collector = Collector(self._shared, settings.threshold_ms)

    def __enter__(self) -> Self:
        if self._shared.recorder:
            self._shared.recorder.start()
        self._collector.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._collector.stop()
        if self._shared.recorder:
            self._shared.recorder.close()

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

    def new_source(self) -> int:
        return self._collector.new_source()

    def add(self, connection: socket.socket, name: str, source: int | None = None) -> Link:
        return self._collector.add(connection, name, source)

    def apply(self, event: Event) -> None:
        """For what no agent tells: a process before its agent can speak, and the lab's doings."""
        self._shared.apply(event)

    def unread_lines(self, source: int) -> list[tuple[str, int]]:
        return self._shared.unread_lines(source)

    def glance(self, loop_id: str | None) -> Snapshot:
        with self._shared.lock:
            return self._shared.model.glance(loop_id)

    def snapshot(self) -> Snapshot:
        with self._shared.lock:
            return self._shared.model.snapshot()

    def has_stall(self) -> bool:
        """Far cheaper than a snapshot."""
        with self._shared.lock:
            return self._shared.model.has_stall()

    def totals(self) -> tuple[Snapshot, dict[str, Totals]]:
        """By loop, with a snapshot of the same moment."""
        with self._shared.lock:
            return self._shared.model.snapshot(), self._shared.model.totals()

    def finish(self) -> Report:
        """Stop watching, and give the last word."""
        self._collector.stop()
        self._shared.apply(Finished(self._shared.model.now))
        if self._shared.recorder:
            self._shared.recorder.close()
        with self._shared.lock:
            return self._shared.model.report(self._header.epoch)

    def tell(self, sentence: str) -> None:
        self._shared.apply(Notice(printable(sentence)))

    def save(self, path: Path) -> None:
        """Write what is in memory as a recording."""
        if self._shared.recorder is None:
            raise LooptopError("Nothing is kept in memory in this run. Use --record FILE.")
        file = RecordingFile(path)
        try:
            self._shared.recorder.save(file)
        finally:
            file.close()

    def reset(self) -> None:
        self._shared.apply(Reset(now()))

    def run_scenario(self, loop: LoopSnapshot, name: str, parameters: dict[str, float]) -> None:
        self._collector.send(loop.source, RunScenario(name, parameters))
