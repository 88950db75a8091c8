"""Keeps the heartbeat of each watched loop, and does the agent's routine work from those heartbeats."""

from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING

from looptop_agent import failures
from looptop_agent.alarm import Alarm
from looptop_agent.app_errors import tolerating
from looptop_agent.gc_guard import guard
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.own_words import own_words
from looptop_agent.probes.counters import Counters
from looptop_agent.probes.detail import DetailProbes
from looptop_agent.probes.gc import GcClock
from looptop_agent.probes.jobs import LoopJobs
from looptop_agent.probes.probe import LoopProbe
from looptop_agent.probes.stalls import Watchdog
from looptop_agent.probes.sync_io import SyncIoTracer
from looptop_agent.request import current
from looptop_agent.transport.detail import Detail
from looptop_agent.transport.outbox import Outbox
from looptop_agent.transport.protocol import BATCH_MS, HEARTBEAT_MS, Clocks, Message, now
from looptop_agent.transport.server import Server
from looptop_agent.unpatched import _thread

if TYPE_CHECKING:
    from looptop_agent.loops import Kind

EARLIEST_BATCH_MS = BATCH_MS - 15  # a batch may go this early, to share a wake-up with other work
_OVERDUE_BATCH_MS = BATCH_MS + 15  # any later, and readers would take the silence for a stall


class LoopHost:
    def __init__(
        self, outbox: Outbox, server: Server, gc_clock: GcClock, trace_sync_io: bool, on_orphan: Callable[[], None]
    ) -> None:
        self.outbox, self.gc_clock = outbox, gc_clock
        self.alarm = Alarm(server.poller)
        self.watchdog = Watchdog(outbox.put, gc_clock.read_ms)
        self.detail = DetailProbes(outbox)
        self.is_open = self.may_doze = False
        self.housekeeping_due = 0.0
        self._server, self._on_orphan = server, on_orphan
        self._heartbeats: dict[int, Heartbeat] = {}  # by thread
        self._sync_io = SyncIoTracer(self._heartbeats, outbox) if trace_sync_io else None
        self._failures_told = 0

    def heartbeats(self) -> list[Heartbeat]:
        return list(self._heartbeats.copy().values())

    def is_dozing(self) -> bool:
        return self.may_doze and all(each.dozed_since for each in self.heartbeats())

    def accepts(self, loop: object) -> bool:
        """Whether a loop that runs on the calling thread should get a heartbeat now."""
        earlier = self._heartbeats.get(_thread.get_ident())
        return self.is_open and (earlier is None or (earlier.loop is not loop and earlier.gives_way()))

    def watch(self, kind: "Kind", loop: object, caller: FrameType | None, adopted: bool) -> None:
        """Starts a loop's heartbeat. Called on the loop's thread, as the loop starts to run."""
        if earlier := self._heartbeats.get(_thread.get_ident()):
            self._stop(earlier)
        if heartbeat := kind.begin_heartbeat(self, loop, caller, adopted):
            probes: list[LoopProbe] = [Counters(heartbeat, self.outbox, self.gc_clock, self.watchdog)]
            if self._sync_io:
                probes.append(self._sync_io)
            heartbeat.jobs = LoopJobs(heartbeat, probes, self.detail)
            self._heartbeats[heartbeat.ident] = heartbeat
            self._failures_told = 0
            self.set_alarm()
            self._send_now()

    def end_stopped_loop(self) -> None:
        heartbeat = self._heartbeats.get(_thread.get_ident())
        if heartbeat is not None and not heartbeat.is_running():
            self._stop(heartbeat)

    def announce(self, message: Message) -> None:
        self.outbox.put(message)
        try:
            self._send_now()
        except Exception as error:
            failures.note("agent", error)

    def set_alarm(self) -> None:
        """Sets the alarm for the first moment at which a beat would be late, or clears it if all loops are asleep."""
        if self.alarm.fd is None:
            return
        if not (awake := self._awake_since()):
            self.alarm.clear()
            awake = self._awake_since()  # a loop may have woken just before the alarm was cleared
        if awake:
            self.alarm.set_in(min(awake) + self.watchdog.late_gap_ms - now())

    def housekeep(self, heartbeat: Heartbeat, before: Clocks) -> None:
        """Sends a batch if one is due, and postpones the alarm.

        A heartbeat calls this. The loop's thread already has the GIL, so doing it here saves waking the agent's thread.
        """
        heartbeats, late_ms = self._heartbeats, self.watchdog.late_gap_ms
        if heartbeats.get(heartbeat.ident) is not heartbeat:
            heartbeat.remove()
            self._on_orphan()
            return
        at = heartbeat.clocks.at
        guard.tidy()
        if at - self._server.sent_at >= EARLIEST_BATCH_MS or at - before.at >= late_ms:
            self.send(wait=False)
        earliest = at if len(heartbeats) == 1 else min(self._awake_since(), default=at)
        if earliest + late_ms > at and not own_words.wanted:  # otherwise let the alarm wake the agent's thread
            self.alarm.set_in(min(earliest + late_ms, self._server.sent_at + _OVERDUE_BATCH_MS) - now())
        self.housekeeping_due = min(earliest + late_ms - 2 * HEARTBEAT_MS, self._server.sent_at + EARLIEST_BATCH_MS)

    def send(self, wait: bool = True) -> None:
        if self._failures_told < len(failures.known):
            self._tell_failures()
        self._server.flush(wait)

    def configure(self, detail: Detail) -> None:
        """Applies what the readers ask for."""
        dozed = self.may_doze
        self.may_doze = detail.doze and self.alarm.fd is not None  # without the alarm, the agent must wake anyway
        if self.detail.configure(detail) or (dozed and not self.may_doze):
            for heartbeat in self.heartbeats():
                heartbeat.jobs.due = 0
                if heartbeat.asleep:
                    with tolerating:  # its loop has closed
                        heartbeat.call_soon(lambda: None)

    def flush_probes(self) -> None:
        for heartbeat in self.heartbeats():
            heartbeat.jobs.flush()

    def forget_vanished(self) -> bool:
        """Forgets the loops that ended without telling the agent. Returns whether there were any."""
        vanished = [each for each in self.heartbeats() if each.has_vanished()]
        for heartbeat in vanished:
            self._heartbeats.pop(heartbeat.ident, None)
            heartbeat.removed = True
            heartbeat.jobs.flush()
            heartbeat.jobs.stop()
            self.outbox.put((heartbeat.id, heartbeat.clocks, heartbeat.clocks, False))
        return bool(vanished)

    def let_go(self) -> None:
        """Stops watching all loops. Called on the agent's thread, as the agent becomes dormant."""
        for heartbeat in self._stop_measuring():
            with tolerating:  # its loop has closed
                heartbeat.call_soon(heartbeat.remove)

    def disown(self) -> None:
        """Stops watching in a forked child. A heartbeat that keeps running there calls `on_orphan` at its next beat."""
        self._stop_measuring()
        self.housekeeping_due = 0
        own_words.reset_lock()
        current.set(None)  # if a handler forked, its request would never end here, and every new task would inherit it

    def close(self) -> None:
        """Sends the last reports, as the process exits."""
        self.is_open = False
        if (heartbeat := self._heartbeats.get(_thread.get_ident())) and heartbeat.gives_way():
            self._stop(heartbeat)  # gevent's hub ends with the program
        self.gc_clock.remove()
        self.flush_probes()
        self.send()

    def _stop_measuring(self) -> list[Heartbeat]:
        self.is_open = self.may_doze = False
        heartbeats = self.heartbeats()
        self._heartbeats.clear()
        self.alarm.close()
        self.detail.configure(Detail())
        self.gc_clock.remove()
        return heartbeats

    def _stop(self, heartbeat: Heartbeat) -> None:
        heartbeat.stop()
        heartbeat.jobs.flush()
        heartbeat.jobs.stop()
        self._send_now()
        self._heartbeats.pop(heartbeat.ident, None)
        guard.tidy()

    def _awake_since(self) -> list[float]:
        return [each.clocks.at for each in self.heartbeats() if not each.asleep]

    def _send_now(self) -> None:
        """Sends without waiting for the next batch, since the app's next step may hold the GIL for a long time."""
        if self._server.readers:
            self.send()

    def _tell_failures(self) -> None:
        known = failures.known[:]
        for heartbeat in self.heartbeats():
            for feature, reason in known[self._failures_told :]:
                about = {"type": "unavailable", "loop": heartbeat.id, "feature": feature, "reason": reason}
                self.outbox.put(about | {"failed": True})
        self._failures_told = len(known)
