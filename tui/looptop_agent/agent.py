"""The agent of one process: its heartbeats, and the thread that watches them and serves the readers."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from looptop_agent.alarm import Alarm
from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.fork_warning import ForkWarning
from looptop_agent.loops import Kind
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.detail import FEATURES, DetailProbes
from looptop_agent.probes.gc import GcClock
from looptop_agent.probes.periodic import PeriodicProbes
from looptop_agent.probes.stalls import Watchdog
from looptop_agent.process_name import process_name, working_folder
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
_POLL_PROBES_MS = 500
_POLL_DOZING_PROBES_MS = 2000
_REPAIR_MS = 2000
_EXIT_FLUSH_MS = 250
_LOCK_WAIT_S = 0.02
_REST_S = 0.005
_IDLE_THREADS_S = 0.002
_FEW_READERS = 4


class Agent:
    def __init__(self, on_orphan: Callable[[], None], on_demand: Callable[[bool], None] | None) -> None:
        """With `on_demand`, the agent is dormant while it has no reader, and calls that as it wakes and sleeps."""
        settings = AgentSettings() if on_demand else AgentSettings.from_environment(os.environ)
        self._on_demand = on_demand
        self._dormant = on_demand is not None
        self._on_orphan = on_orphan
        self.outbox = Outbox()
        self.fork_warning = ForkWarning()
        self._heartbeats: dict[int, Heartbeat] = {}  # by thread
        self.may_doze = False
        self._folder = working_folder()
        self._lock = _thread.allocate_lock()  # over the outbox's history and the server
        self._server = Server(self.outbox, self._hello, self._on_command)
        self._alarm = Alarm(self._server.poller)
        self._flushed_at = self._count_due = self.housekeeping_due = now()
        self._repair_due = now() + _REPAIR_MS
        self._closed = False
        self._thread_id: int | None = None
        self._scenarios = Scenarios(settings, self.announce)
        self.gc_clock = GcClock(lambda message: self.announce(message, wait_s=0))
        self.watchdog = Watchdog(self.outbox.put, self.gc_clock.read_ms)
        self._probes = DetailProbes(self.outbox)
        self._probes_due = 0.0
        self._probes_have_news = False  # the agent's thread is to wake and poll them
        self._periodic = PeriodicProbes(
            self._heartbeats, self.outbox, self.gc_clock, self.watchdog, settings.trace_sync_io
        )
        self.watchdog.on_stall = self._on_stall
        sockets_open = self._start_thread()
        self._open_sockets(settings)
        self._probes.configure(self._server.detail())
        sockets_open.release()

    def watch(self, kind: Kind, loop: object, caller: FrameType | None, adopted: bool) -> None:
        """On the loop's thread, as it starts to run."""
        earlier = self._heartbeats.get(_thread.get_ident())
        if self._dormant or self._closed or (earlier and (earlier.loop is loop or not earlier.gives_way())):
            return
        if earlier:
            self._stop(earlier)
        self._scenarios.prepare()
        if heartbeat := kind.begin_heartbeat(self, loop, caller, adopted):
            self._heartbeats[heartbeat.ident] = heartbeat
            self._probes_have_news = True
            self.set_alarm()
            self._flush_from_app()

    def end_stopped_loop(self) -> None:
        heartbeat = self._heartbeats.get(_thread.get_ident())
        if heartbeat is not None and not heartbeat.is_running():
            self._stop(heartbeat)

    def announce(self, message: Message, wait_s: float = _LOCK_WAIT_S) -> None:
        self.outbox.put(message)
        try:
            self._flush_from_app(wait_s)
        except Exception as error:
            raise_if_from_app(error)

    def set_alarm(self) -> None:
        """For the first beat that would be late, or off while all loops are asleep."""
        if self._alarm.fd is None:
            return
        if not (awake := self._awake_since()):
            self._alarm.clear()
            awake = self._awake_since()  # a loop may have woken just before the alarm was cleared
        if awake:
            self._alarm.set_in(min(awake) + self.watchdog.late_gap_ms - now())

    def housekeep(self, heartbeat: Heartbeat, before: Clocks) -> None:
        """Flush, and postpone the alarm. The loop's thread has the GIL already, so the agent's thread need not wake."""
        heartbeats, clocks, late_ms = self._heartbeats.copy(), heartbeat.clocks, self.watchdog.late_gap_ms
        if heartbeats.pop(heartbeat.ident, None) is not heartbeat:
            heartbeat.remove()
            self._on_orphan()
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
            if not other.asleep:
                earliest = min(earliest, other.clocks.at)
        if sends_for_thread and earliest + late_ms > at and not self._probes_have_news:
            self._alarm.set_in(min(earliest + late_ms, self._flushed_at + _OVERDUE_MS) - now())
        self.housekeeping_due = min(earliest + late_ms - 2 * HEARTBEAT_MS, self._flushed_at + _EARLIEST_BATCH_MS)

    def repair(self) -> None:
        self._repair_due = now() + _REPAIR_MS
        with self._lock:
            if not self._closed:
                self._server.repair()

    def close(self) -> None:
        if (heartbeat := self._heartbeats.get(_thread.get_ident())) and heartbeat.gives_way():
            self._stop(heartbeat)  # gevent's hub ends with the program
        self._closed = True
        deadline = now() + _EXIT_FLUSH_MS
        self.gc_clock.remove()
        if not self._lock.acquire(timeout=_EXIT_FLUSH_MS / 1000):
            return
        with suppress(Exception):
            self._periodic.put_sync_io()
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
        self._closed, self.may_doze, self.housekeeping_due = True, False, 0
        self._heartbeats.clear()
        self.fork_warning.restore()
        self._probes.configure(Detail())
        self.gc_clock.remove()
        self._server.close(remove_socket=False)
        self._alarm.close()

    def _stop(self, heartbeat: Heartbeat) -> None:
        self._heartbeats.pop(heartbeat.ident, None)
        self._periodic.counters.pop(heartbeat, None)
        heartbeat.stop()
        self._probes.flush()
        self._flush_from_app()

    def _awake_since(self) -> list[float]:
        return [each.clocks.at for each in self._heartbeats.copy().values() if not each.asleep]

    def _is_dozing(self) -> bool:
        return self.may_doze and all(each.dozed_since for each in self._heartbeats.copy().values())

    def _on_stall(self, heartbeat: Heartbeat, since: float, at: float) -> None:
        self._probes.on_stall(heartbeat, since, at)
        self._probes_have_news = True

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
            "name": process_name(),
            "folder": self._folder,
        }

    def _on_command(self, command: Message) -> None:
        if command.get("type") == "run" and (heartbeat := next(iter(self._heartbeats.copy().values()), None)):
            self._scenarios.request(command, heartbeat.loop, heartbeat.id)

    def _flush_from_app(self, wait_s: float = _LOCK_WAIT_S) -> None:
        """At once, since what the app does next may hold the GIL."""
        if self._server.readers:
            self._flush(wait_s)

    def _flush(self, wait_s: float) -> None:
        if self._closed:
            return
        locked: list[bool] = []
        try:
            # A signal handler may raise as the call returns. By then its result is in the list.
            locked.extend(map(self._lock.acquire, [True], [wait_s]))
            if locked[0]:
                self._flushed_at = now()
                self.outbox.seal()
                self._server.send()
        finally:
            if locked and locked[0]:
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
        self._dormant, self.may_doze = True, False
        self._alarm.close()
        self._probes.configure(Detail())
        follow_loops(False)
        self.gc_clock.remove()
        self._periodic.counters.clear()
        while self._heartbeats:
            _, heartbeat = self._heartbeats.popitem()
            with suppress(Exception):  # its loop has closed
                heartbeat.call_soon(heartbeat.remove)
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
        if news or (at - self._flushed_at >= _EARLIEST_BATCH_MS and not self._is_dozing()):
            self._probes_have_news |= news
            self._flush(_LOCK_WAIT_S)
        elif self._forget_vanished():
            self._flush(_LOCK_WAIT_S)
        elif at >= self._count_due:
            self._count(at)
        elif at >= self._probes_due or self._probes_have_news:
            self._probes_have_news = False
            latest = at + (_POLL_DOZING_PROBES_MS if self._is_dozing() else _POLL_PROBES_MS)
            self._probes_due = min(self._probes.poll(list(self._heartbeats.copy().values()), at), latest)
        else:
            self._wait(min(sample_due, self._flushed_at + BATCH_MS))

    def _wait(self, until: float) -> None:
        if self._alarm.is_open():
            if self._is_dozing():
                self._flush(_LOCK_WAIT_S)
                self.set_alarm()
            else:
                self._alarm.set_in(until - now())
            until = self._count_due
        until = min(until, self._probes_due)
        if ready := [fd for fd, _ in self._server.poller.poll(max(until - now(), 0)) if fd != self._alarm.fd]:
            with self._lock:
                for fd in ready:
                    self._server.handle(fd)
                self.watchdog.set_threshold(self._server.lowest_threshold_ms())
            self._follow_readers()
            time.sleep(_REST_S)  # so that readers who keep sending cannot keep the GIL from the app

    def _count(self, at: float) -> None:
        self._count_due = at + BATCH_MS  # in case of an error
        self.fork_warning.restore_if_due()
        self._alarm.open()
        self._follow_readers()  # a reader may have been dropped while sending
        if at >= self._repair_due:
            self.repair()
        self._count_due = self._periodic.read(list(self._heartbeats.copy().values()), at, self._is_dozing())

    def _follow_readers(self) -> None:
        detail, dozed = self._server.detail(), self.may_doze
        # Without the alarm, this thread has to wake and look anyway.
        self.may_doze = detail.doze and self._alarm.fd is not None
        if dozed and not self.may_doze:
            self._count_due = 0
            for heartbeat in self._heartbeats.copy().values():
                with suppress(Exception):  # its loop has closed
                    heartbeat.call_soon(lambda: None)
        self._probes_have_news |= self._probes.configure(detail)

    def _forget_vanished(self) -> bool:
        vanished = [each for each in self._heartbeats.copy().values() if each.has_vanished()]
        for heartbeat in vanished:
            self._heartbeats.pop(heartbeat.ident, None)
            heartbeat.removed = True
            self.outbox.put((heartbeat.id, heartbeat.clocks, heartbeat.clocks, False))
        return bool(vanished)
