"""The agent of one process: its heartbeats, and the thread that watches them and serves the readers."""

import os
import signal
import sys
import threading
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from looptop_agent.alarm import Alarm
from looptop_agent.fork_warning import ForkWarning
from looptop_agent.loops.asyncio import begin_heartbeat
from looptop_agent.loops.heartbeat import Heartbeat, keeps_real_time
from looptop_agent.probes.counters import Counters
from looptop_agent.probes.detail import FEATURES, DetailProbes
from looptop_agent.probes.gc import GcClock
from looptop_agent.probes.stalls import Watchdog
from looptop_agent.probes.sync_io import SyncIoTracer
from looptop_agent.probes.threads import app_threads
from looptop_agent.ptrace import let_launcher_read_stacks
from looptop_agent.scenarios.requests import Scenarios
from looptop_agent.settings import AgentSettings
from looptop_agent.transport.detail import Detail, read_detail
from looptop_agent.transport.outbox import Outbox
from looptop_agent.transport.protocol import BATCH_MS, HEARTBEAT_MS, VERSION, Clocks, Message, now
from looptop_agent.transport.server import Server
from looptop_agent.unpatched import _thread, time

_OVERDUE_MS = BATCH_MS + 15
_EARLIEST_BATCH_MS = BATCH_MS - 15  # so that a batch can share a wake-up with the watchdog
_COUNT_POOLS_MS = 200
_COUNT_MS = 500
_REPAIR_MS = 2000
_EXIT_FLUSH_MS = 250
_LOCK_WAIT_S = 0.02
_REST_S = 0.005
_IDLE_THREADS_S = 0.002
_FEW_READERS = 4


class Agent:
    def __init__(
        self, on_orphan: Callable[[AbstractEventLoop], None], on_demand: Callable[[bool], None] | None
    ) -> None:
        """With `on_demand`, the agent is dormant while it has no reader, and calls that as it wakes and sleeps."""
        settings = AgentSettings() if on_demand else AgentSettings.from_environment(os.environ)
        self._on_demand = on_demand
        self._dormant = on_demand is not None
        self._on_orphan = on_orphan
        self.outbox = Outbox()
        self.fork_warning = ForkWarning()
        self._heartbeats: dict[int, Heartbeat] = {}  # by thread
        self._counters: dict[Heartbeat, Counters] = {}
        self._lock = _thread.allocate_lock()  # over the outbox's history and the server
        self._server = Server(self.outbox, self._hello, self._on_command)
        self._alarm = Alarm(self._server.poller)
        self._flushed_at = self._count_due = self.housekeeping_due = now()
        self._repair_due = now() + _REPAIR_MS
        self._closed = False
        self._thread_id: int | None = None
        self._scenarios = Scenarios(settings, self._announce)
        self._sync_io = SyncIoTracer(self._heartbeats) if settings.trace_sync_io else None
        self.gc_clock = GcClock(lambda message: self._announce(message, wait_s=0))
        self.watchdog = Watchdog(self.outbox.put, self.gc_clock.read_ms)
        self._probes = DetailProbes(self.outbox)
        self._probes_due = 0.0
        self.watchdog.on_stall = self._probes.on_stall
        sockets_open = self._start_thread()
        self._open_sockets(settings)
        self._probes.configure(self._server.detail())
        sockets_open.release()

    def watch(self, loop: AbstractEventLoop, caller: FrameType | None) -> None:
        """On the loop's thread, as it starts to run."""
        if self._dormant or self._closed or _thread.get_ident() in self._heartbeats or not keeps_real_time(loop):
            return
        self._scenarios.prepare()
        heartbeat = begin_heartbeat(self, loop, caller)
        self._heartbeats[heartbeat.ident] = heartbeat
        self._flush_from_app()

    def end_stopped_loop(self) -> None:
        heartbeat = self._heartbeats.get(_thread.get_ident())
        if heartbeat is not None and not heartbeat.loop.is_running():
            self._heartbeats.pop(heartbeat.ident, None)
            self._counters.pop(heartbeat, None)
            heartbeat.stop()
            self._probes.flush()
            self._flush_from_app()

    def housekeep(self, heartbeat: Heartbeat, before: Clocks) -> None:
        """Flush, and postpone the alarm. The loop's thread has the GIL already, so the agent's thread need not wake."""
        heartbeats, clocks, late_ms = self._heartbeats.copy(), heartbeat.clocks, self.watchdog.late_gap_ms
        if heartbeats.pop(heartbeat.ident, None) is not heartbeat:
            heartbeat.remove()
            self._on_orphan(heartbeat.loop)
            return
        at = earliest = clocks.at
        # Sending lets go of the GIL. Beside a thread that computes, the loop would wait to get it back.
        others_cpu_s = clocks.process_cpu_s - before.process_cpu_s - (clocks.cpu_s - before.cpu_s)
        sends_for_thread = (
            self._alarm.fd and others_cpu_s < _IDLE_THREADS_S and len(self._server.readers) <= _FEW_READERS
        )
        patience_ms = _OVERDUE_MS  # any later, and readers would take the silence for a stall
        if sends_for_thread:
            patience_ms = _EARLIEST_BATCH_MS if at - before.at < late_ms else 0
        if at - self._flushed_at >= patience_ms:
            self._flush(wait_s=0)
        for other in heartbeats.values():
            earliest = min(earliest, other.clocks.at)
        if sends_for_thread and earliest + late_ms > at:
            self._alarm.set_in(min(earliest + late_ms, self._flushed_at + _OVERDUE_MS) - now())
        self.housekeeping_due = min(earliest + late_ms - 2 * HEARTBEAT_MS, self._flushed_at + _EARLIEST_BATCH_MS)

    def repair(self) -> None:
        self._repair_due = now() + _REPAIR_MS
        with self._lock:
            if not self._closed:
                self._server.repair()

    def close(self) -> None:
        self._closed = True
        deadline = now() + _EXIT_FLUSH_MS
        self.gc_clock.remove()
        if not self._lock.acquire(timeout=_EXIT_FLUSH_MS / 1000):
            return
        with suppress(Exception):
            self._put_sync_io()
            self._probes.flush()
            self._probes.configure(Detail())
            self.outbox.seal()
            self._server.send()
            while now() < deadline and (full := [fd for fd, reader in self._server.readers.items() if reader.full]):
                time.sleep(_REST_S)
                for fd in full:
                    self._server.handle(fd)
        self._server.close(remove_socket=True)
        self._alarm.close()
        self._lock.release()

    def disown(self) -> None:
        """In a forked child: the thread is gone, and the sockets are the parent's."""
        self._closed, self.housekeeping_due = True, 0
        self._heartbeats.clear()
        self.fork_warning.restore()
        self._probes.configure(Detail())
        self.gc_clock.remove()
        self._server.close(remove_socket=False)
        self._alarm.close()

    def _start_thread(self) -> _thread.LockType:
        """The thread tells its id, which readers are greeted with, and then waits for the lock that is returned."""
        # Not a threading.Thread: apps count those, and wait for them.
        ready, go = _thread.allocate_lock(), _thread.allocate_lock()
        ready.acquire()
        go.acquire()
        with suppress(RuntimeError):  # with no thread to be had, the heartbeats still report
            _thread.start_new_thread(self._serve, (ready, go))
            ready.acquire(timeout=0.1)
        return go

    def _open_sockets(self, settings: AgentSettings) -> None:
        with self._lock:
            self._server.repair()
            if settings.launcher:
                with suppress(OSError):
                    self._server.dial(
                        settings.launcher,
                        settings.threshold_ms,
                        read_detail({"level": settings.detail, "stuck": settings.stuck_ms}),
                    )
                    let_launcher_read_stacks(settings.launcher_pid)
            self.watchdog.set_threshold(self._server.lowest_threshold_ms())

    def _hello(self) -> Message:
        return {
            "type": "hello",
            "protocol": VERSION,
            "pid": os.getpid(),
            "at": round(now(), 2),
            "language": "python",
            "version": sys.version.split()[0],
            "interval": HEARTBEAT_MS,
            "agent_thread": self._thread_id,
            "agent_root": os.path.dirname(__file__),
            "runtime_root": os.path.dirname(threading.__file__),
            "scenarios": self._scenarios.names,
            "features": list(FEATURES),
        }

    def _on_command(self, command: Message) -> None:
        if command.get("type") == "run" and (heartbeat := next(iter(self._heartbeats.copy().values()), None)):
            self._scenarios.request(command, heartbeat.loop, heartbeat.id)

    def _announce(self, message: Message, wait_s: float = _LOCK_WAIT_S) -> None:
        self.outbox.put(message)
        self._flush_from_app(wait_s)

    def _flush_from_app(self, wait_s: float = _LOCK_WAIT_S) -> None:
        """At once, since what the app does next may hold the GIL."""
        if self._server.readers:
            self._flush(wait_s)

    def _flush(self, wait_s: float) -> None:
        if not self._closed and self._lock.acquire(timeout=wait_s):
            try:
                self._flushed_at = now()
                self.outbox.seal()
                self._server.send()
            finally:
                self._lock.release()

    def _serve(self, ready: _thread.LockType, go: _thread.LockType) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the app's threads
        self._thread_id = _thread.get_native_id()
        ready.release()
        go.acquire()
        while not self._closed:
            try:
                if self._on_demand and not self._server.readers:
                    self._sleep_until_read(self._on_demand)
                self._turn()
            except Exception:
                time.sleep(BATCH_MS / 1000)

    def _sleep_until_read(self, follow_loops: Callable[[bool], None]) -> None:
        self._dormant = True
        self._alarm.close()
        self._probes.configure(Detail())
        follow_loops(False)
        self.gc_clock.remove()
        self._counters.clear()
        while self._heartbeats:
            _, heartbeat = self._heartbeats.popitem()
            with suppress(RuntimeError):  # its loop has closed
                heartbeat.loop.call_soon_threadsafe(heartbeat.remove)
            del heartbeat
        while not self._server.readers and not self._closed:
            ready = self._server.poller.poll(_REPAIR_MS if self._server.listener.fd is None else None)
            if not ready:
                self.repair()
            with self._lock:
                self.outbox.forget()
                for fd, _ in ready:
                    self._server.handle(fd)
        self._dormant, self._count_due = False, 0
        self.gc_clock.install()
        follow_loops(True)

    def _turn(self) -> None:
        at = now()
        sample_due, news = self.watchdog.check(self._heartbeats.copy().values(), at)
        # Each of these may let go of the GIL for long, so the loops are looked at again before anything else.
        if news or at - self._flushed_at >= _EARLIEST_BATCH_MS:
            self._flush(_LOCK_WAIT_S)
        elif at >= self._count_due:
            self._count(at)
        elif at >= self._probes_due:
            self._probes_due = min(self._probes.poll(list(self._heartbeats.copy().values()), at), at + _COUNT_MS)
        else:
            self._wait(min(sample_due, self._flushed_at + BATCH_MS))

    def _wait(self, until: float) -> None:
        if self._alarm.is_open():
            self._alarm.set_in(until - now())
            until = self._count_due
        until = min(until, self._probes_due)
        if ready := [fd for fd, _ in self._server.poller.poll(max(until - now(), 0)) if fd != self._alarm.fd]:
            with self._lock:
                for fd in ready:
                    self._server.handle(fd)
                self.watchdog.set_threshold(self._server.lowest_threshold_ms())
            self._probes.configure(self._server.detail())
            time.sleep(_REST_S)  # so that readers who keep sending cannot keep the GIL from the app

    def _count(self, at: float) -> None:
        has_threads = len(app_threads()) > 1
        self._count_due = at + (_COUNT_POOLS_MS if has_threads or self._sync_io else _COUNT_MS)
        self.fork_warning.restore()
        self._alarm.open()
        self._probes.configure(self._server.detail())  # a reader may have been dropped while sending
        if at >= self._repair_due:
            self.repair()
        if has_threads:
            self.watchdog.busiest.refresh()
        self._put_sync_io()
        self._counters = {h: self._counters.get(h) or Counters(h.loop) for h in self._heartbeats.copy().values()}
        for heartbeat, counters in self._counters.copy().items():
            with suppress(Exception):  # they read private fields of other people's classes
                if counted := counters.read(at):
                    about = {"type": "counters", "loop": heartbeat.id, "at": round(at, 2)}
                    self.outbox.put(about | counted | {"gc": self.gc_clock.describe()})

    def _put_sync_io(self) -> None:
        for message in self._sync_io.drain() if self._sync_io else ():
            self.outbox.put(message)
