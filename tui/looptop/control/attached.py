"""Processes that were already running. looptop never ends them."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from looptop.control.tree_follower import TreeFollower, survey
from looptop.errors import LooptopError
from looptop.monitor import Monitor
from looptop.processes import linux, sockets
from looptop.processes.candidate import Access, Candidate
from looptop.processes.discovery import NO_LOOP, denied, examine
from looptop.processes.interpreters import program_names, why_unsupported
from looptop.processes.tree import is_running, members
from looptop.sources.main_thread import has_main_finished, main_place
from looptop.sources.stuck_loop import has_gevent
from looptop.target import TWISTED, Target

_FIRST_ANSWER_S = 1
_HUNG_MS = 1000
_NO_LOOP_FOUND = "Its agent found no running event loop. A server that works in threads, as with WSGI, has none."
_BLOCKED_GEVENT = "It has loaded gevent, whose loop cannot be found while it is blocked."


class _Attached(Target):
    label = "attached"

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def why_no_loop(self) -> str:
        return "Its agent has not answered yet: the process may be very busy, stopped or stuck, or run no loop now."

    def has_failed(self) -> bool:
        return self._monitor.failure is not None

    def exit_status(self) -> int:
        return int(self.has_failed())

    def _wait_a_moment(self, until: Callable[[], object]) -> None:
        """Waits briefly, so that a refusal is printed as a sentence and the dashboard never opens."""
        deadline = time.monotonic() + _FIRST_ANSWER_S
        while not until() and time.monotonic() < deadline:
            time.sleep(0.005)


class AttachedSocket(_Attached):
    def __init__(self, monitor: Monitor, path: Path) -> None:
        super().__init__(monitor)
        link = monitor.add(sockets.connect(path), str(path))
        self._wait_a_moment(lambda: link.hello or not monitor.links)
        if link.hello is None and not monitor.links:
            hung_up = f"{path} hung up without a word. Check that it is a looptop agent, and has room for a reader."
            raise LooptopError(monitor.failure or hung_up)

    def ending(self) -> str | None:
        if self._monitor.links:
            return None
        return "Its agent could not be understood." if self._monitor.failure else "Its agent hung up."


class WayIn(NamedTuple):
    root: psutil.Process
    easiest: Candidate  # of the root and its children
    may_inject: bool


class AttachedTree(_Attached):
    def __init__(self, monitor: Monitor, way_in: WayIn, force: bool = False) -> None:
        super().__init__(monitor)
        self._root, self._easiest = way_in.root, way_in.easiest
        self._tree = TreeFollower(monitor, way_in.root, way_in.may_inject, force=force, chosen=way_in.easiest.pid)

    @property
    def last_words(self) -> list[str]:
        return self._tree.last_words

    @property
    def pid(self) -> int:
        return self._root.pid

    @property
    def is_attaching(self) -> bool:
        return self._tree.is_reaching

    @property
    def failure(self) -> str | None:
        return (self._tree.failure or self._monitor.failure) if self.has_failed() else None

    def wait_for_answer(self) -> None:
        monitor, tree = self._monitor, self._tree
        self._wait_a_moment(lambda: monitor.failure or any(link.hello for link in monitor.links) or not tree.is_busy)
        if self.has_failed():
            tree.stop()
            raise LooptopError(self.failure)

    def ending(self) -> str | None:
        if self._monitor.links:
            return None
        if self.has_failed():
            return "It could not be attached to."
        if is_running(self._root):
            return None
        return f"Process {self._root.pid} has ended; only its parent knows the status."

    def why_no_loop(self) -> str:
        if self._exited_unseen():
            return f"Process {self._root.pid} exited during the attach. Its own output may say why."
        # Any epoll passes for a loop until an agent has looked: a server's native code may have one, as Twisted does.
        has_looked = self._easiest.runtime == "python" and self._tree.have_all_answered
        why = _NO_LOOP_FOUND if has_looked else super().why_no_loop()
        if has_gevent(self._easiest.pid):
            return f"{why} {_BLOCKED_GEVENT}"
        is_twisted = linux.has_loaded(self._easiest.pid, "/_zope_interface")  # Twisted always loads this extension
        return f"{why} {TWISTED}" if is_twisted else why

    def exit_status(self) -> int:
        return int(self.has_failed() or self._exited_unseen() or self._tree.left_inspector_open)

    def _exited_unseen(self) -> bool:
        return not self._monitor.loop_count and not is_running(self._root)

    def stop_following(self) -> None:
        self._tree.stop_following()

    def stop(self, grace_s: float) -> None:
        # Node closes its inspector only when its loop turns, so it is no use to wait for one that hangs.
        stalls = (loop.stalls.current for loop in self._monitor.snapshot().loops)
        self._tree.stop(waits_for_inspectors=not any(stall and stall.duration >= _HUNG_MS for stall in stalls))

    def has_failed(self) -> bool:
        return self._tree.is_hopeless or super().has_failed()


def find_process(pid: int) -> psutil.Process:
    try:
        if sockets.is_alive(pid):
            return psutil.Process(pid)
    except psutil.Error:
        pass
    sockets.sweep()
    raise LooptopError(f"Cannot attach to {pid}: there is no such process. Find its PID with looptop ps.")


def choose_way_in(root: psutil.Process) -> Candidate:
    """The easiest of a process and its children to watch. If none can be, the error says why."""
    found = sorted(survey(root), key=lambda each: (list(Access).index(each.access), each.obstacle == NO_LOOP.what))
    if found and found[0].obstacle == NO_LOOP.what:
        found[0] = next(filter(None, map(_if_exiting, found)), found[0])
    if found and found[0].access is not Access.NONE:
        return found[0]
    if found and found[0].obstacle != NO_LOOP.what:
        raise LooptopError(found[0].refusal)
    if unsupported := why_unsupported(program_names(members(root))):
        raise LooptopError(f"Cannot attach to {root.pid}: {unsupported}")
    what = "neither it nor any child of it " + ("runs an event loop" if found else "is Python or Node.js")
    if len(found) == 1 and found[0].runtime == "python" and (place := main_place(found[0].pid)):
        what += f", and the main thread of {found[0].pid} stands at {place}"
    next_step = NO_LOOP.next_step
    try:
        root.environ()
    except psutil.AccessDenied:
        what, next_step = denied(root)
    except psutil.Error:
        pass
    raise LooptopError(f"Cannot attach to {root.pid}: {what}. {next_step}")


def _if_exiting(candidate: Candidate) -> Candidate | None:
    """A Python process that only its threads keep alive has no loop any more, but its agent can name those threads."""
    with suppress(psutil.Error):
        if candidate.runtime == "python" and has_main_finished(process := psutil.Process(candidate.pid)):
            return examine(process, needs_loop=False)
    return None
