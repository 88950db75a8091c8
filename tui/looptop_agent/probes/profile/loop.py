"""The profile of one loop: whether it is on, which sampler it uses, and where its windows end.

All of that is decided on the loop's own thread, at its beats.
"""

from collections.abc import Callable
from typing import Protocol

from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.profile.samples import PERIOD_MS, Sample, auto_period_ms
from looptop_agent.probes.profile.signal_sampler import SignalSampler
from looptop_agent.probes.profile.window import Window
from looptop_agent.probes.stacks import can_read_other_threads
from looptop_agent.transport.protocol import Clocks, Message
from looptop_agent.unpatched import _thread

_STEP_MS = 250  # between decisions
_WINDOW_MS = 1000
_SHORTEST_WINDOW_MS = 50
_LINGER_MS = 2000  # a sampler goes on for this long after the last step that needed it
_STALLED_MS = 40
# Shares of a step.
_BUSY_SHARE = 0.5  # `auto` profiles from here
_WORTH_A_THREAD_SHARE = 0.03
_OTHER_THREADS_SHARE = 0.15
_NO_SAMPLER = (
    "free-threaded Python 3.13 crashes if one thread reads another's stack, and this loop cannot be sampled "
    "by a signal. Use Python 3.14 or later."
)


class _Thread(Protocol):
    def wake(self) -> None: ...

    def let_in(self, at: float, wanted: bool) -> None: ...


class LoopProfile:
    def __init__(
        self,
        heartbeat: Heartbeat,
        always: bool,
        deliver: Callable[[Window], None],
        thread: _Thread,
        say: Callable[[Message], None],
    ) -> None:
        self.heartbeat, self.always = heartbeat, always
        self.window: Window | None = None  # None while it is off
        self.signals: SignalSampler | None = None
        self.period = PERIOD_MS
        self.beside_threads = False  # other threads are computing
        self._deliver, self._thread, self._say = deliver, thread, say
        self._stepping = _thread.allocate_lock()
        self._clocks = heartbeat.clocks
        self._started_at = self._step_due = self._busy_until = self._thread_until = self._run_delay_ms = 0.0
        self._turns: tuple[int, int] | None = None
        self._may_use_signals = self._clocks.idle_ns is not None
        self._stopped = self._lets_thread_in = False
        heartbeat.on_beat = self._on_beat

    def needs_thread(self, at: float) -> bool:
        if self.window is None or self.heartbeat.asleep or self.heartbeat.removed or not can_read_other_threads():
            return False
        return at < self._thread_until or at - self.heartbeat.clocks.at > _STALLED_MS

    def flush(self) -> None:
        """On any thread."""
        clocks = self.heartbeat.clocks
        if (window := self.window) and clocks.at - window.since >= _SHORTEST_WINDOW_MS and not self._stepping.locked():
            with self._stepping:
                self._count(clocks)
                self._turns = None  # only the loop's thread may read them
                self._end_window(Window(self.heartbeat.id, clocks.at))

    def stop(self) -> None:
        """On any thread."""
        self._stopped, self.window = True, None
        if self.heartbeat.on_beat == self._on_beat:
            self.heartbeat.on_beat = None
        self._stop_signals()

    def _on_beat(self, clocks: Clocks, running: bool) -> None:
        if (signals := self.signals) and signals.period > 2 * self.period:  # a stall has ended
            signals.set_timer()
        if clocks[0] >= self._step_due or not running:
            self._step_due = clocks.at + _STEP_MS
            with self._stepping:
                self._step(clocks, running)
            if self._stopped or not running:  # perhaps by another thread, meanwhile
                self.stop()
        wanted = self.signals is None and self.window is not None and clocks[0] < self._thread_until
        if wanted or self._lets_thread_in:
            self._lets_thread_in = wanted
            self._thread.let_in(clocks[0], wanted)

    def _step(self, clocks: Clocks, running: bool) -> None:
        self._count(clocks)
        on = running and (self.always or clocks.at < self._busy_until)
        keeps_sampler = not self.signals or self.signals.check()
        if (window := self.window) and not (on and keeps_sampler and clocks.at - window.since < _WINDOW_MS):
            self._count_turns(window)
            self._end_window(Window(self.heartbeat.id, clocks.at) if on else None)
        self._may_use_signals &= keeps_sampler
        if not on or not keeps_sampler:
            self._stop_signals()
        if on and not (window and keeps_sampler):
            self._start(clocks)
        self.period = PERIOD_MS if self.always else auto_period_ms(clocks.at - self._started_at)
        if signals := self.signals:
            signals.usual_period = self.period
        if on and clocks.at < self._thread_until:
            self._thread.wake()

    def _start(self, clocks: Clocks) -> None:
        if self._may_use_signals:
            try:
                self.signals = SignalSampler(self.heartbeat, self._keep)
            except (OSError, ValueError) as error:
                raise_if_from_app(error)
                self._may_use_signals = False
        if self.signals is None and not can_read_other_threads():
            self._say({"type": "unavailable", "loop": self.heartbeat.id, "feature": "profile", "reason": _NO_SAMPLER})
            self._stopped = True
            return
        self._run_delay_ms, self._turns = self._read_run_delay_ms(), self.heartbeat.read_turns()
        self._started_at, self._thread_until = clocks.at, clocks.at + 2 * _STEP_MS
        self.window = Window(self.heartbeat.id, clocks.at)

    def _keep(self, sample: Sample) -> None:
        if window := self.window:
            window.on_cpu.append(sample)

    def _count(self, clocks: Clocks) -> None:
        """Adds the time since the last count to the window, and notes what it calls for."""
        before, self._clocks = self._clocks, clocks
        span_ms, cpu_ms = clocks.at - before.at, (clocks.cpu_s - before.cpu_s) * 1000
        busy_ms = None
        if clocks.idle_ns is not None and before.idle_ns is not None:
            busy_ms = max(span_ms - (clocks.idle_ns - before.idle_ns) / 1e6, 0)
        span_ms = max(span_ms, _STEP_MS)
        if (cpu_ms if busy_ms is None else busy_ms) >= span_ms * _BUSY_SHARE:
            self._busy_until = clocks.at + _LINGER_MS
        if (window := self.window) is None:
            return
        run_delay_ms, self._run_delay_ms = self._run_delay_ms, self._read_run_delay_ms()
        blocked_ms = max((busy_ms or 0) - cpu_ms - max(self._run_delay_ms - run_delay_ms, 0), 0)
        window.at, window.cpu_ms, window.blocked_ms = clocks.at, window.cpu_ms + cpu_ms, window.blocked_ms + blocked_ms
        window.busy_ms = None if busy_ms is None else (window.busy_ms or 0) + busy_ms
        unseen_ms = blocked_ms if self.signals else busy_ms  # by the CPU timer
        if unseen_ms is None or unseen_ms >= span_ms * _WORTH_A_THREAD_SHARE or len(window.blocked) > 1:
            self._thread_until = clocks.at + _LINGER_MS
        others_ms = (clocks.process_cpu_s - before.process_cpu_s) * 1000 - cpu_ms
        self.beside_threads = others_ms >= span_ms * _OTHER_THREADS_SHARE

    def _count_turns(self, window: Window) -> None:
        before, self._turns = self._turns, self.heartbeat.read_turns()
        if before and self._turns:
            window.turns = self._turns[0] - before[0], self._turns[1] - before[1]

    def _end_window(self, following: Window | None) -> None:
        window, self.window = self.window, following
        if window:
            self._deliver(window)

    def _read_run_delay_ms(self) -> float:
        return signals.run_delay_ms() if (signals := self.signals) else 0

    def _stop_signals(self) -> None:
        signals, self.signals = self.signals, None
        if signals:
            signals.stop()
