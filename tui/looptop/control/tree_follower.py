"""Follows a process and its children, present and future."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from looptop.control.attach_attempt import AttachAttempt
from looptop.control.inject.node import InspectorLeftOpenError
from looptop.errors import LooptopError, reason
from looptop.formatting import printable
from looptop.model.events import Unreached
from looptop.monitor import Monitor
from looptop.processes import sockets
from looptop.processes.candidate import Access, Candidate
from looptop.processes.discovery import NO_LOOP, examine
from looptop.processes.linux import is_exiting
from looptop.processes.tree import Tree, is_running, members

_STEP_S = 0.02
_SCAN_S = 0.5
_SCAN_COST_SHARE = 0.02
_YOUNG_S = 30  # an older process that has no loop is looked at less often
_OLD_EVERY = 10
_DIAL_S = 2
_LAST_VISITS_S = 3
_NEWBORN_S = 2  # a younger process may not have set up its signals, its loop or its agent yet
_FIRST_RETRY_S, _SLOWEST_RETRY_S = 1, 10
_MAX_INJECTIONS = 3  # each pauses the process, or opens its inspector
_HUNG_UP = "its agent hung up without a word. Check that it has room for a reader."
_NO_AGENT = "it has no agent. Add --inject to put one in, with a brief pause."


def survey(root: psutil.Process) -> list[Candidate]:
    return [candidate for candidate in map(examine, members(root)) if candidate]


@dataclass
class _Retries:
    """Why a process could not be reached, and when to try it again."""

    sentence: str
    pause_s: float
    due: float = 0
    injections_left: int = _MAX_INJECTIONS


class TreeFollower:
    """psutil tells processes apart by their start time too, so a reused PID is taken for a new process."""

    def __init__(
        self,
        monitor: Monitor,
        root: psutil.Process,
        may_inject: bool,
        dials_in: bool = False,
        force: bool = False,
        chosen: int | None = None,
    ) -> None:
        """`chosen` is the PID of a process to attach to even if it runs no loop."""
        self._chosen = chosen
        self.left_inspector_open = False
        self.last_words: list[str] = []  # sentences for the user that came after the report was made
        self._force = force
        self.failure: str | None = None
        self.has_connected = False
        self.is_busy = True  # an injection or the first scan is under way
        self.is_reaching = True  # some process has yet to show its loop, and probably will in a moment
        self._monitor, self._tree, self._may_inject, self._dials_in = monitor, Tree(root), may_inject, dials_in
        self._attempts: dict[psutil.Process, AttachAttempt] = {}
        self._waiting: dict[psutil.Process, None] = {}
        self._retries: dict[psutil.Process, _Retries] = {}
        self._scans = 0
        self._has_answer = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="looptop-tree", daemon=True)
        self._thread.start()

    @property
    def is_hopeless(self) -> bool:
        return bool(self.failure) and not (self.has_connected or self.is_busy or self._attempts)

    @property
    def have_all_answered(self) -> bool:
        """Whether an agent has introduced itself, and no other is still awaited."""
        return self._has_answer and all(each.is_greeted for each in list(self._attempts.values()))

    def stop_following(self) -> None:
        self._stopping.set()
        greeted = {link.peer for link in self._monitor.links if link.hello}
        for process in [*self._attempts, *self._waiting]:
            is_awaited = process.pid not in greeted and process not in self._retries and not _is_newborn(process)
            if is_awaited and _may_have_loop(examine(process)):
                self._monitor.apply(Unreached(process.pid, "the watch ended before attaching had finished"))

    def stop(self, waits_for_inspectors: bool = True) -> None:
        self._stopping.set()
        self._thread.join(2)
        deadline = time.monotonic() + _LAST_VISITS_S * waits_for_inspectors
        while self._attempts and not self._thread.is_alive():
            self._see_off(*self._attempts.popitem(), deadline)

    def _see_off(self, process: psutil.Process, attempt: AttachAttempt, deadline: float) -> None:
        try:
            while attempt.is_inspector_pending():
                if time.monotonic() >= deadline:
                    self.last_words.append(
                        f"The inspector of process {process.pid}, or of a worker of it, may yet open. "
                        "A small process of looptop's stays to close it."
                    )
                    return
                time.sleep(_STEP_S)
        except InspectorLeftOpenError as error:
            self.left_inspector_open = True
            self.last_words.append(str(error))
        except LooptopError:
            pass

    def _run(self) -> None:
        scan_due = 0.0
        while True:
            if (began := time.monotonic()) >= scan_due:
                # Under `run`, a new process is left to dial in for a while, so it need not be found any sooner.
                every_s = _SCAN_S if self._scan() or not self._dials_in else _DIAL_S
                scan_due = began + max(every_s, (time.monotonic() - began) / _SCAN_COST_SHARE * (self._scans > 1))
            self._step()
            hurried = self._waiting or not all(each.is_slow for each in self._attempts.values())
            pause_s = _STEP_S if hurried else min(scan_due - time.monotonic(), _SCAN_S if self._attempts else _DIAL_S)
            if self._stopping.wait(max(pause_s, 0)):
                return

    def _scan(self) -> bool:
        """Returns True if any process is to be tried."""
        tree = self._tree.members()
        self._retries = {each: self._retries[each] for each in tree if each in self._retries}
        linked = {link.peer for link in self._monitor.links}
        for process in tree:
            if process.pid not in linked and process not in self._attempts and self._is_due(process):
                self._waiting[process] = None
        self._scans += 1
        return bool(self._waiting)

    def _is_due(self, process: psutil.Process) -> bool:
        if retries := self._retries.get(process):
            return time.monotonic() >= retries.due
        return _age_s(process) < _YOUNG_S or self._scans % _OLD_EVERY == 0

    def _step(self) -> None:
        for process in list(self._attempts):
            self._attempt(process)
        # One injection at a time: workers share an inspector port, and must not all be paused together.
        while self._waiting and not any(each.holds_turn for each in self._attempts.values()):
            process = next(iter(self._waiting))
            del self._waiting[process]
            self._attempt(process)
        self.is_busy = bool(self._waiting) or any(each.holds_turn for each in self._attempts.values())
        self.is_reaching = bool(self._waiting) or not all(
            each.has_shown_loop or each.is_slow for each in self._attempts.values()
        )

    def _attempt(self, process: psutil.Process) -> None:
        try:
            if process not in self._attempts and not self._begin(process):
                return
            attempt = self._attempts[process]
            over = attempt.step()
            self.has_connected |= attempt.link is not None
            self._has_answer |= attempt.is_greeted
            if over:
                del self._attempts[process]
                if self._stopping.is_set():  # it may be looptop that hung up
                    return
                if attempt.link and not attempt.link.hello:
                    self._fail(process, _HUNG_UP, tells=not self._monitor.failure)
                elif self._retries.pop(process, None) and not self._dials_in:
                    self._monitor.tell(f"Process {process.pid} has been reached, and is watched from now on.")
        except (LooptopError, psutil.Error, OSError) as error:
            retries = self._fail(process, _describe(error))
            if failed := self._attempts.pop(process, None):
                retries.injections_left -= failed.injects
                failed.give_up()
            if isinstance(error, InspectorLeftOpenError):
                self.left_inspector_open, retries.injections_left = True, 0

    def _begin(self, process: psutil.Process) -> bool:
        if self._dials_in and not self._has_socket(process):
            return False
        candidate = examine(process, needs_loop=process.pid != self._chosen)
        if candidate is None or self._stopping.is_set() or process.pid in {link.peer for link in self._monitor.links}:
            return False
        retries = self._retries.get(process)
        may_inject = self._may_inject and (retries is None or retries.injections_left > 0)
        if candidate.access is Access.AGENT or (candidate.access is Access.INJECTABLE and may_inject):
            self._attempts[process] = AttachAttempt(self._monitor, process, candidate, self._force)
            return True
        if _may_have_loop(candidate) and not _is_newborn(process):
            no_agent = retries.sentence if retries and self._may_inject else _NO_AGENT
            self._fail(process, candidate.refusal if candidate.access is Access.NONE else no_agent)
        return False

    def _has_socket(self, process: psutil.Process) -> bool:
        with suppress(LooptopError, psutil.Error, OSError):  # it may be about to change user
            path = sockets.socket_of(process)
            # Under `run`, an agent that has only just started may be about to dial in.
            return path is not None and not (self._dials_in and time.time() - path.stat().st_mtime < _DIAL_S)
        return False

    def _fail(self, process: psutil.Process, sentence: str, tells: bool = True) -> _Retries:
        """Report it, and plan the next try."""
        retries = self._retries.setdefault(process, _Retries(sentence, _FIRST_RETRY_S))
        retries.sentence, retries.due = sentence, time.monotonic() + retries.pause_s
        retries.pause_s = min(2 * retries.pause_s, _SLOWEST_RETRY_S)
        # Whatever went wrong with a process that has exited, its exit is the reason.
        if not self._dials_in and not is_exiting(process.pid) and is_running(process):
            why = sentence.removeprefix(start := f"Cannot attach to {process.pid}: ")
            self._monitor.apply(Unreached(process.pid, printable(f"attaching failed: {why.rstrip('.')}")))
            if tells:
                sentence = start + sentence if sentence[0].islower() else sentence
                self.failure = self.failure or sentence
                self._monitor.tell(sentence)
        return retries


def _describe(error: Exception) -> str:
    if isinstance(error, LooptopError):
        return str(error)
    return f"{reason(error)}." if isinstance(error, OSError) else "permission was denied. Use sudo."


def _may_have_loop(candidate: Candidate | None) -> bool:
    return candidate is not None and candidate.obstacle != NO_LOOP.what


def _is_newborn(process: psutil.Process) -> bool:
    return _age_s(process) < _NEWBORN_S


def _age_s(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return time.time() - process.create_time()
    return 0
