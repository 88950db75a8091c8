"""Watches, with py-spy, a Python loop that is too stuck to let its agent start.

The stall counts from the moment the loop was asked to start its heartbeat, so it is at least as long as shown.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

from looptop.model.code.excerpt import Excerpt
from looptop.model.events import Event, LoopFreed, LoopStuck, Notice, OutsideThread
from looptop.processes import linux
from looptop.processes.files import files_of
from looptop.sources.clock import now
from looptop.sources.py_spy import StacksUnavailableError, dump_threads
from looptop.sources.source_files import read_excerpt
from looptop.sources.thread_probe import parse_schedstat
from looptop.wire.messages import HEARTBEAT_MS, Frame

_RUNNER = re.compile(
    r"/(asyncio/base_events\.py:run_forever|asyncio/runners\.py:run|uvloop/__init__\.py:run"
    r"|trio/_core/_run\.py:unrolled_run)$"
)
_STDLIB = re.compile(r".*/python3\.\d+t?/(?!site-packages/|dist-packages/)")
_SAME_LOOKS = 3
_MAX_FRAMES = 256


class _Times(NamedTuple):
    """A thread's milliseconds on a CPU and waiting for one, as they stood at one moment."""

    tid: int  # as its own process numbers it
    at: float
    cpu: float
    run_delay: float


class StuckLoop:
    def __init__(self, source: int, process: psutil.Process) -> None:
        self._source, self._process = source, process
        self._since = 0.0  # the stall began no earlier than this
        self._seen: list[tuple[Frame, ...]] = []
        self._has_told = False
        self._first: _Times | None = None  # from the first of the looks that have found one thread in a callback
        self.is_stalled = False

    def look(self, asked_at: float, greeted: bool, is_loading: bool = False) -> Iterator[Event]:
        """`greeted` says that the agent is up, so that only the loop itself can be holding things up.

        While the agent `is_loading`, only a hold of the GIL can keep it from coming up.
        """
        try:
            threads = dump_threads(self._process.pid)
        except StacksUnavailableError as error:
            yield Notice(f"Process {self._process.pid} has not answered, and its stack is unknown because {error}.")
            return
        if threads is None:
            return
        busy = max(filter(_callback, threads), key=lambda thread: thread.name == "MainThread", default=None)
        times = self._read_times(busy, threads[busy]) if busy else None
        busy = busy or self._gil_holder(threads, greeted)
        self._seen = [*self._seen[1 - _SAME_LOOKS :], busy.stack if busy else ()]
        if is_loading and not (greeted or self.is_stalled or (busy and busy.owns_gil)):
            self._seen, self._first, self._since = [], None, now()  # these may be many short waits at one line
            return
        # On a loop that is merely busy, the agent is slow to load too. Then the stack keeps changing.
        is_stuck = greeted or self.is_stalled or self._seen == self._seen[-1:] * _SAME_LOOKS
        if busy and times and self._first and times.tid == self._first.tid:
            if is_stuck:
                self._since = self._since if self.is_stalled else max(asked_at, self._since)
                yield from self._tell_stall(busy, self._first, times)
            return
        # One look cannot tell computing from waiting, so a stall is never told before the second.
        first, self._first = self._first, times
        since, self._since = self._since, self._since if times and not first else now()
        if first and self.is_stalled:  # it has moved on, and its agent will tell the rest
            self.is_stalled = False
            yield LoopFreed(self._source, first.tid, since, self._since)
        elif busy and not times and is_stuck and not self._has_told:
            self._has_told = True
            yield self._waiting_for(f"{busy.name} is stuck", busy.stack)

    def read_source(self, file: str, line: int, column: int) -> Excerpt:
        return read_excerpt(file, line, self._process.create_time() + 1, files_of(self._process), column)

    def _gil_holder(self, threads: dict[OutsideThread, int | None], greeted: bool) -> OutsideThread | None:
        """The thread that has the GIL, if that may be what holds things up.

        An agent that is up has had the GIL itself. The holder then matters only if it runs a loop that stacks do not
        show, as gevent's main thread does.
        """
        holder, pid = next((thread for thread in threads if thread.owns_gil and thread.stack), None), self._process.pid
        if holder is None or not greeted:
            return holder
        is_main = holder.name == "MainThread" or threads[holder] == linux.own_pid(pid)
        return holder if is_main and has_gevent(pid) else None

    def _read_times(self, thread: OutsideThread, told_tid: int | None) -> _Times | None:
        tid = linux.own_pid(self._process.pid) if thread.name == "MainThread" else told_tid
        with suppress(OSError):
            if tid and (folder := linux.thread_folder(self._process.pid, tid)):
                return _Times(tid, now(), *parse_schedstat((folder / "schedstat").read_bytes()))
        return None

    def _tell_stall(self, thread: OutsideThread, first: _Times, latest: _Times) -> Iterator[Event]:
        inside, files = _callback(thread), [frame.file for frame in thread.stack]
        # The stall began before the first look, and is taken to have been the same then as it has been since.
        stall_ms, span_ms = max(latest.at - self._since - HEARTBEAT_MS, 0), latest.at - first.at
        yield LoopStuck(
            source=self._source,
            pid=self._process.pid,
            loop=latest.tid,
            since=self._since,
            at=latest.at,
            thread=thread.name,
            runtime=_runtime(files),
            ident=thread.ident,
            stdlib=next((found[0] for found in map(_STDLIB.match, files) if found), ""),
            stack=inside,
            cpu=stall_ms * min((latest.cpu - first.cpu) / span_ms, 1),
            run_delay=stall_ms * min((latest.run_delay - first.run_delay) / span_ms, 1),
        )
        if not self.is_stalled:
            self.is_stalled = True
            yield self._waiting_for("its loop was already stuck", inside)

    def _waiting_for(self, what: str, stack: tuple[Frame, ...]) -> Notice:
        calls = " ← ".join(f"{frame.file.rpartition('/')[2]}:{frame.line} in {frame.function}" for frame in stack[:6])
        return Notice(f"Process {self._process.pid}: {what}, at {calls}. Attaching finishes when that returns.")


def has_gevent(pid: int) -> bool:
    return linux.has_loaded(pid, "/gevent/")


def _runtime(files: list[str]) -> str:
    """The kind of loop, from the files in its thread's stack. uvloop is native code, and may leave none of its own."""
    if any(file.endswith("/trio/_core/_run.py") for file in files):
        return "trio"
    return "asyncio" if any(file.endswith("/base_events.py") for file in files) else "uvloop"


def _callback(thread: OutsideThread) -> tuple[Frame, ...]:
    """What a loop on this thread is running. Nothing if it waits for events, or if no loop shows in the stack."""
    runner = next((at for at, f in enumerate(thread.stack) if _RUNNER.search(f"{f.file}:{f.function}")), 0)
    inside = thread.stack[:runner]
    if inside and inside[-1].function == "_run_once" and [frame.function for frame in inside[-2:-1]] != ["_run"]:
        return ()
    return inside[:_MAX_FRAMES]
