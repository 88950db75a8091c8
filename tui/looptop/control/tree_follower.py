"""Follows a process and its children, present and future."""

import threading
import time
from contextlib import suppress

import psutil

from looptop.control.attach_attempt import AttachAttempt
from looptop.control.inject.node import InspectorLeftOpenError
from looptop.errors import LooptopError
from looptop.monitor import Monitor
from looptop.processes import sockets
from looptop.processes.candidate import Access, Candidate
from looptop.processes.discovery import NO_LOOP, examine
from looptop.processes.tree import Tree, is_running, members

_STEP_S = 0.02
_SCAN_S = 0.5
_SCAN_COST_SHARE = 0.02
_YOUNG_S = 30  # an older process that has no loop is looked at less often
_OLD_EVERY = 10
_DIAL_S = 2
_LAST_VISITS_S = 3


def survey(root: psutil.Process) -> list[Candidate]:
    return [candidate for candidate in map(examine, members(root)) if candidate]


class TreeFollower:
    """psutil tells processes apart by their start time too, so a reused PID is taken for a new process."""

    def __init__(
        self, monitor: Monitor, root: psutil.Process, may_inject: bool, dials_in: bool = False, force: bool = False
    ) -> None:
        self.left_inspector_open = False
        self.last_words: list[str] = []  # what was learned too late for a notice
        self._force = force
        self.failure: str | None = None
        self.has_connected = False
        self.is_busy = True  # with an injection, or with the first look
        self._monitor, self._tree, self._may_inject, self._dials_in = monitor, Tree(root), may_inject, dials_in
        self._attempts: dict[psutil.Process, AttachAttempt] = {}
        self._waiting: dict[psutil.Process, None] = {}
        self._refused: set[psutil.Process] = set()
        self._scans = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="looptop-tree", daemon=True)
        self._thread.start()

    @property
    def is_hopeless(self) -> bool:
        return bool(self.failure) and not (self.has_connected or self.is_busy or self._attempts)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(2)
        deadline = time.monotonic() + _LAST_VISITS_S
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
                self._scan()
                scan_due = began + max(_SCAN_S, (time.monotonic() - began) / _SCAN_COST_SHARE * (self._scans > 1))
            self._step()
            hurried = self._waiting or not all(each.is_slow for each in self._attempts.values())
            pause_s = _STEP_S if hurried else min(scan_due - time.monotonic(), _SCAN_S)
            if self._stopping.wait(max(pause_s, 0)):
                return

    def _scan(self) -> None:
        tree = self._tree.members()
        self._refused.intersection_update(tree)
        linked = {link.peer for link in self._monitor.links}
        for process in tree:
            if process.pid not in linked and process not in self._refused and process not in self._attempts:
                with suppress(psutil.Error):
                    age_s = time.time() - process.create_time()
                    if age_s < _YOUNG_S or self._scans % _OLD_EVERY == 0:
                        self._waiting[process] = None
        self._scans += 1

    def _step(self) -> None:
        for process in list(self._attempts):
            self._attempt(process)
        # One injection at a time: workers share an inspector port, and must not all be paused together.
        while self._waiting and not any(each.holds_turn for each in self._attempts.values()):
            process = next(iter(self._waiting))
            del self._waiting[process]
            self._attempt(process)
        self.is_busy = bool(self._waiting) or any(each.holds_turn for each in self._attempts.values())

    def _attempt(self, process: psutil.Process) -> None:
        try:
            if process not in self._attempts and not self._begin(process):
                return
            attempt = self._attempts[process]
            over = attempt.step()
            self.has_connected |= attempt.link is not None
            if over:
                del self._attempts[process]
                if attempt.link and not attempt.link.hello:  # it would only hang up again
                    self._refused.add(process)
        except (LooptopError, psutil.Error, OSError) as error:
            self._refused.add(process)
            self.left_inspector_open |= isinstance(error, InspectorLeftOpenError)
            # Whatever went wrong with a process that has exited, its exit is the reason.
            if isinstance(error, LooptopError) and not self._dials_in and is_running(process):
                self._fail(str(error))
            if failed := self._attempts.pop(process, None):
                failed.give_up()

    def _begin(self, process: psutil.Process) -> bool:
        if not self._may_inject and not self._has_socket(process):
            return False
        candidate = examine(process)
        if candidate is None or self._stopping.is_set() or process.pid in {link.peer for link in self._monitor.links}:
            return False
        if candidate.access is Access.AGENT or (candidate.access is Access.INJECTABLE and self._may_inject):
            self._attempts[process] = AttachAttempt(self._monitor, process, candidate, self._force)
            return True
        if self._may_inject and candidate.obstacle != NO_LOOP.what and time.time() - process.create_time() > 2:
            self._fail(candidate.refusal)
        return False

    def _has_socket(self, process: psutil.Process) -> bool:
        with suppress(LooptopError, psutil.Error, OSError):  # it may be about to change user
            path = sockets.socket_of(process)
            # Under `run`, an agent that has only just started may be about to dial in.
            return path is not None and not (self._dials_in and time.time() - path.stat().st_mtime < _DIAL_S)
        return False

    def _fail(self, sentence: str) -> None:
        self.failure = self.failure or sentence
        self._monitor.tell(sentence)
