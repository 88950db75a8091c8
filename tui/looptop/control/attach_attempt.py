"""Getting one running process to report: connect to its agent, after putting one in if need be."""

import os
import shutil
from typing import Protocol

import psutil

from looptop.control.inject.node import InspectorVisit
from looptop.control.inject.python import Gdb, by_remote_exec
from looptop.model.events import Disconnected
from looptop.monitor import Monitor
from looptop.processes import injection_lock, linux, sockets
from looptop.processes.candidate import Access, Candidate
from looptop.processes.discovery import has_remote_exec
from looptop.processes.interpreters import Interpreter, program_names
from looptop.processes.tree import descendants, is_running
from looptop.sources.clock import now
from looptop.sources.link import Link
from looptop.sources.main_thread import has_main_finished
from looptop.sources.stuck_loop import StuckLoop

_ANSWER_MS = 250  # after this, a loop that has been asked and has not answered is stuck
_VISIT_MS = 1000
_LOOK_EVERY_MS = 100
_PATIENCE_MS = 5000
_SLOWEST_LOOKS_MS = 2000
_GDB_VISITS = 3


class _Visit(Protocol):
    def is_done(self) -> bool: ...


def _thread_ids(process: psutil.Process) -> set[int]:
    return {thread.id for thread in process.threads()}


class AttachAttempt:
    """Call step() until it is over. It raises LooptopError or psutil.Error when the process cannot be had."""

    def __init__(self, monitor: Monitor, process: psutil.Process, candidate: Candidate, force: bool = False) -> None:
        self.link: Link | None = None
        self._monitor, self._process, self._candidate = monitor, process, candidate
        self._source = monitor.new_source()
        self._visit: _Visit | None = None
        self._gdb_visits = 0
        self._stuck: StuckLoop | None = None
        self._asked_at = self._look_due = now()
        self._force = force
        self._threads_before = _thread_ids(process) if candidate.access is Access.INJECTABLE else set()
        self._main_has_finished = candidate.runtime == "python" and has_main_finished(process)
        self._locks: list[int] = []
        self.injects = self._awaits_lock = candidate.access is Access.INJECTABLE

    @property
    def holds_turn(self) -> bool:
        """Whether the next injection should wait. One that is stuck must not keep the others waiting for ever."""
        return (self._visit is not None or self._awaits_lock) and not self.is_slow

    @property
    def is_slow(self) -> bool:
        return now() - self._asked_at > _PATIENCE_MS

    @property
    def is_greeted(self) -> bool:
        return bool(self.link and self.link.hello)

    @property
    def has_shown_loop(self) -> bool:
        """A loop that hangs shows before the attempt is over: in its agent's samples, or to py-spy."""
        return bool(self.link and self.link.running_loops) or bool(self._stuck and self._stuck.is_stalled)

    def step(self) -> bool:
        """Does what can be done without waiting. Returns True once the attempt is over."""
        if self._awaits_lock and not self._inject_in_turn():
            return False
        if self._visit and self._visit.is_done():
            self._visit, self._asked_at = None, now()
        if self.link is None and (path := sockets.socket_of(self._process)):
            self.link = self._monitor.add(sockets.connect(path), f"Process {self._process.pid}", self._source)
            self._asked_at = now()
        if self.link:
            self._unlock()
        if self.link and (self.link.has_beats or self.link not in self._monitor.links):
            return self._visit is None
        has_no_loop = self._main_has_finished or (self.is_slow and not (self._stuck and self._stuck.is_stalled))
        if self.is_greeted and has_no_loop:
            return True  # it has an agent, and no loop just now
        if not is_running(self._process):
            raise psutil.NoSuchProcess(self._process.pid)
        if self._candidate.runtime == "node":
            self._tell_of_native_call()
            return False
        waited = now() - self._asked_at
        if waited >= (_VISIT_MS if self._visit else _ANSWER_MS) and now() >= self._look_due:
            self._look_due = now() + min(max(_LOOK_EVERY_MS, waited / 8), _SLOWEST_LOOKS_MS)
            self._see_why()
        return False

    def is_inspector_pending(self) -> bool:
        """Whether an inspector may still be open, or may be about to open. Raises InspectorLeftOpenError."""
        return isinstance(self._visit, InspectorVisit) and not self._visit.is_done()

    def give_up(self) -> None:
        self._unlock()
        if self.link is None:
            self._monitor.apply(Disconnected(self._source, now()))

    def _inject_in_turn(self) -> bool:
        """Returns False while another looptop is injecting. That one may hang, so after a while this goes ahead."""
        process, candidate = self._process, self._candidate
        if (lock := injection_lock.try_lock(process.pid)) is not None:
            self._locks.append(lock)
        elif not self.is_slow:
            return False
        self._awaits_lock = False
        if not sockets.socket_of(process):
            if candidate.runtime == "node":
                self._visit = InspectorVisit(process, self._force, self._locks)
            elif not (self._can_ask_python() and by_remote_exec(process)):
                self._send_gdb()
        self._asked_at = now()
        return True

    def _can_ask_python(self) -> bool:
        """sys.remote_exec leaves a request for the main thread, which never reads it once it has finished."""
        return has_remote_exec(Interpreter("python", self._candidate.version)) and not self._main_has_finished

    def _unlock(self) -> None:
        """If gdb or the inspector's visitor still runs, it has a copy of the descriptor, and so keeps the lock."""
        while self._locks:
            os.close(self._locks.pop())

    def _send_gdb(self) -> None:
        self._gdb_visits += 1
        self._visit, self._asked_at = Gdb(self._process, self._locks, self._main_has_finished), now()

    def _tell_of_native_call(self) -> None:
        is_held_up = self.link is None and isinstance(self._visit, InspectorVisit) and self._visit.is_held_up
        if is_held_up and now() >= self._look_due:
            self._look_due = float("inf")
            doing = "computing" if self._process.status() == psutil.STATUS_RUNNING else "waiting"
            children = ", ".join(dict.fromkeys(program_names(descendants(self._process))))
            self._monitor.tell(
                f"Process {self._process.pid} has not opened its inspector. Its loop seems to be blocked, {doing} in a "
                "native call such as execSync or JSON.parse, where Node shows no stack. "
                f"{children and f'Its children are {children}. '}Attaching finishes when that call returns."
            )

    def _see_why(self) -> None:
        pid = self._process.pid
        # A new thread is probably loading the agent, and a second visit by gdb would pause the process for nothing.
        is_loading = (
            self.injects and not self.is_slow and not self._threads_before.issuperset(_thread_ids(self._process))
        )
        is_unanswered = self.link is None and self._visit is None and not is_loading
        if is_unanswered and self.injects and not self._main_has_finished and has_main_finished(self._process):
            # It finished during the attach, and has to be woken to run the call that was left for it.
            self._main_has_finished = True
            self._send_gdb()
            return
        idle = is_unanswered and linux.waits_for_events(pid)
        if idle and not (self._stuck and self._stuck.is_stalled) and self._gdb_visits < _GDB_VISITS:
            # A pending call runs only when the main thread next runs Python, which may be never.
            if shutil.which("gdb"):
                self._send_gdb()
            else:
                self._monitor.tell(f"Process {pid} is idle. Attaching finishes when it wakes: send it a request.")
            return
        self._stuck = self._stuck or StuckLoop(self._source, self._process)
        for event in list(self._stuck.look(self._asked_at, self.is_greeted, is_loading)):
            if not (self.link and self.link.has_beats):
                self._monitor.apply(event)
        self._monitor.supply_source(self._source, self._stuck.read_source)
