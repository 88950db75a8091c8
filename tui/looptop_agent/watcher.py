"""The agent's thread. It does only what a loop's own thread cannot, because that may be blocked, or must not block.

It samples late loops, serves the sockets, and reads the app's source files. All else is a job on a loop's thread.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from looptop_agent import failures
from looptop_agent.fork_warning import ForkWarning
from looptop_agent.gc_guard import guard
from looptop_agent.host import EARLIEST_BATCH_MS, LoopHost
from looptop_agent.own_words import own_words
from looptop_agent.probes.probe import NEVER
from looptop_agent.scenarios.requests import Scenarios
from looptop_agent.transport.protocol import BATCH_MS, Message, now
from looptop_agent.transport.server import Server
from looptop_agent.unpatched import _thread

_UPKEEP_MS = 2000
_STALLED_FLUSH_MS = 1000  # a stalled loop cannot report its routes and its profile, so this thread does
_REST_AFTER_READERS_MS = 5  # so that readers who keep sending cannot keep the GIL from the app
_REST_AFTER_WORDS_MS = 1
_START_WAIT_S = 2


class Watcher:
    def __init__(
        self, loops: LoopHost, server: Server, scenarios: Scenarios, on_demand: Callable[[bool], None] | None
    ) -> None:
        self.thread_id: int | None = None
        self.fork_warning = ForkWarning()
        self._loops, self._server, self._scenarios, self._on_demand = loops, server, scenarios, on_demand
        self._started, self._may_run = _thread.allocate_lock(), _thread.allocate_lock()
        self._stopped = False
        self._upkeep_due = self._flushed_at = 0.0

    def start(self) -> None:
        self._started.acquire()
        try:
            guard.start_thread(self._run)
        except RuntimeError as error:  # with no thread to be had, the heartbeats still report
            self._started.release()
            failures.note("agent", error)

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Starts the thread, but holds it back until the block ends. The block can then put its id in the greeting."""
        with self._may_run:
            self.start()
            self._started.acquire(timeout=_START_WAIT_S)
            yield

    def stop(self) -> None:
        self._stopped = True

    def follow_readers(self) -> None:
        self._loops.watchdog.set_threshold(self._server.lowest_threshold_ms())
        self._loops.configure(self._server.detail())

    def _run(self) -> None:
        self.thread_id = _thread.get_native_id()
        self._started.release()
        guard.wait(self._may_run.acquire)
        while not self._stopped:
            try:
                if self._on_demand and not self._server.readers:
                    self._sleep_until_read(self._on_demand)
                self._turn()
            except Exception as error:
                failures.note("agent", error)
                with suppress(Exception):
                    self._loops.send()
                guard.sleep(BATCH_MS)

    def _sleep_until_read(self, follow_loops: Callable[[bool], None]) -> None:
        follow_loops(False)
        self._loops.let_go()
        while not self._server.readers and not self._stopped:
            if ready := self._server.poller.wait(_UPKEEP_MS if self._server.listener.fd is None else None):
                self._server.forget_history()
                self._server.handle(ready)
            else:
                self._server.repair()
        self._loops.is_open, self._upkeep_due = True, 0
        self._loops.gc_clock.install()
        follow_loops(True)

    def _turn(self) -> None:
        """Does one piece of work.

        Any piece may lose the GIL for a long time, so the loops are checked again before the next one.
        """
        loops, at = self._loops, now()
        sample_due, news = loops.watchdog.check(loops.heartbeats(), at)
        if loops.watchdog.is_sampling:
            self._stand_in_for_stalled_loops(at)
        if (
            news
            or (at - self._server.sent_at >= EARLIEST_BATCH_MS and not loops.is_dozing())
            or loops.forget_vanished()
        ):
            loops.send()
        elif at >= self._upkeep_due:
            self._keep_up(at)
        elif own_words.wanted:
            own_words.learn_some()
            self._wait(now() + _REST_AFTER_WORDS_MS, has_work=True)
        else:
            self._wait(min(sample_due, self._server.sent_at + BATCH_MS), has_work=False)

    def _stand_in_for_stalled_loops(self, at: float) -> None:
        for heartbeat in self._loops.heartbeats():
            if not heartbeat.asleep:
                heartbeat.jobs.during_stall(at)
                if at - max(heartbeat.clocks.at, self._flushed_at) >= _STALLED_FLUSH_MS:
                    self._flushed_at = at
                    self._loops.flush_probes()

    def _wait(self, until: float, has_work: bool) -> None:
        loops = self._loops
        if loops.alarm.is_open():
            if loops.is_dozing():
                loops.send()
                loops.set_alarm()
            else:
                loops.alarm.set_in(until - now())
            until = until if has_work else self._upkeep_due
        if ready := [fd for fd in self._server.poller.wait(until - now()) if fd != loops.alarm.fd]:
            commands = self._server.handle(ready)
            self.follow_readers()
            if not loops.heartbeats():  # a new reader is waiting to hear what keeps the process
                self._upkeep_due = min(self._upkeep_due, now() + BATCH_MS)
            for command in commands:
                self._obey(command)
            guard.sleep(_REST_AFTER_READERS_MS)

    def _obey(self, command: Message) -> None:
        if command.get("type") == "flush":
            self._loops.flush_probes()
            self._loops.outbox.put_bulk({"type": "flushed"})
            self._loops.send()
        elif command.get("type") == "run" and (heartbeats := self._loops.heartbeats()):
            self._scenarios.request(command, heartbeats[0].loop, heartbeats[0].id)

    def _keep_up(self, at: float) -> None:
        self._upkeep_due = at + _UPKEEP_MS
        self.fork_warning.restore_if_due()
        self._loops.alarm.open()
        self._server.repair()
        self.follow_readers()  # a reader may have been dropped while a loop was sending
        if not self._loops.heartbeats() and (due := self._loops.detail.without_loops(at)) < NEVER:
            self._upkeep_due = due
            self._loops.send()
