"""Samples loops from a thread: their blocking calls, and all their time where there is no CPU timer.

A thread needs the GIL to look, and a busy loop gives that up only to do I/O. Left at that, every sample would be
of I/O. So a sample of a blocking call counts only if the GIL was free. For any other, the loop is made to hand over.
"""

import resource
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

from looptop_agent import failures
from looptop_agent.atomic import has_gil
from looptop_agent.gc_guard import guard
from looptop_agent.probes.profile import linux
from looptop_agent.probes.profile.loop import LoopProfile
from looptop_agent.probes.profile.samples import period_ms, random_wait_ms, rest_after_ms, take_sample
from looptop_agent.probes.threads import thread_cpu_s
from looptop_agent.transport.protocol import now
from looptop_agent.unpatched import _thread, time

_SHORT_SWITCH_S = 5e-6
_LONGEST_SLEEP_MS = 50
_ROUNDING_S = 5e-7  # Python rounds the interval down to microseconds
_BESIDE_THREADS_REST_MS = 40  # between samples, with the app's own interval, while its other threads compute


class ThreadSampler:
    def __init__(self, profiles: Callable[[], Iterable[LoopProfile]]) -> None:
        self._profiles = profiles
        self._stopped = False
        self._unstarted, self._resting = _thread.allocate_lock(), _thread.allocate_lock()
        self._apps_interval: list[float] = []  # while it is shortened
        self._rests_until = 0.0
        self._is_looking = False

    def wake(self) -> None:
        """From any thread. The first call starts the sampler's."""
        if not self._stopped and self._unstarted.acquire(blocking=False):
            guard.start_thread(self._run)
        with suppress(RuntimeError):  # it was not resting
            self._resting.release()

    def let_in(self, at: float, wanted: bool) -> None:
        """At a loop's beat. A loop that lets go of the GIL every few milliseconds takes it back before a waiting thread
        has woken, and that thread's wait starts again. So with the app's own interval, it might never get the GIL."""
        if self._is_looking or (wanted and at > self._rests_until):
            self._shorten_interval()
        else:
            self._restore_interval()

    def stop(self) -> None:
        self._stopped = True
        self._restore_interval()
        self.wake()

    def _run(self) -> None:
        while not self._stopped:
            try:
                began_s = time.thread_time()
                if not self._sample():
                    guard.wait(self._resting.acquire)
                elif rest_ms := rest_after_ms((time.thread_time() - began_s) * 1000):
                    self._rest(rest_ms)
            except Exception as error:
                failures.note("profile", error)
                self._rest(_BESIDE_THREADS_REST_MS)

    def _rest(self, ms: float) -> None:
        self._rests_until = now() + ms
        guard.sleep(ms)

    def _sample(self) -> bool:
        at = now()
        profiles = [profile for profile in self._profiles() if profile.needs_thread(at)]
        if not profiles:
            return False
        period = min(period_ms(profile.period, at - profile.heartbeat.clocks.at) for profile in profiles)
        if everything := [profile for profile in profiles if not profile.has_timer()]:
            self._sample_anywhere(everything, period)
        if blocking := [profile for profile in profiles if profile.has_timer()]:
            self._sample_blocked(blocking, period)
        return True

    def _sample_blocked(self, profiles: list[LoopProfile], period: float) -> None:
        if (wait_ms := _wait_for_most_of(period, profiles)) is None:
            return
        switches = _count_own_waits()
        due = now() + wait_ms
        guard.sleep(wait_ms)
        before = [thread_cpu_s(profile.heartbeat.id) for profile in profiles]
        if _count_own_waits() - switches > 1:  # the second was for the GIL
            return
        ms = period + min(max(now() - due, 0), period)
        for profile, cpu_s in zip(profiles, before, strict=True):
            heartbeat, runnable = profile.heartbeat, linux.wants_a_core(profile.heartbeat.id)
            # A loop that computes in C has let go of the GIL too, but its clock moves.
            if thread_cpu_s(heartbeat.id) == cpu_s and (window := profile.window):
                sample = take_sample(heartbeat, ms, 0)
                if not sample.may_be_idle:
                    (window.runnable if runnable else window.blocked).append(sample)

    def _sample_anywhere(self, profiles: list[LoopProfile], period: float) -> None:
        if (wait_ms := _wait_for_most_of(period, profiles)) is None:
            return
        began, began_s = now(), time.thread_time()
        if any(profile.beside_threads for profile in profiles):
            self._rest(_BESIDE_THREADS_REST_MS)
        rested_ms = now() - began
        try:
            self._is_looking = True
            self._shorten_interval()
            cpu_s, switches = time.process_time(), _count_own_waits()
            guard.sleep(wait_ms)
            gil_was_free = _count_own_waits() - switches == 1
            # Lateness is the loop's only if the process was computing meanwhile.
            late_ms = max(min(now() - began - rested_ms - wait_ms, (time.process_time() - cpu_s) * 1000), 0)
            samples = [take_sample(profile.heartbeat, period + rested_ms, late_ms) for profile in profiles]
        finally:
            self._is_looking = False
            self._restore_interval()
        for profile, sample in zip(profiles, samples, strict=True):
            heartbeat = profile.heartbeat
            profile.note_cost((time.thread_time() - began_s) * 1000)
            if window := profile.window:
                window.looked_ms += sample.ms
                if not sample.may_be_idle:
                    is_asleep = gil_was_free and not linux.wants_a_core(heartbeat.id)
                    (window.asleep if is_asleep else window.anywhere).append(sample)

    def _shorten_interval(self) -> None:
        if has_gil() and not self._stopped and not _is_short(seconds := sys.getswitchinterval()):
            self._apps_interval.append(seconds)
            sys.setswitchinterval(_SHORT_SWITCH_S + _ROUNDING_S)

    def _restore_interval(self) -> None:
        if _is_short(sys.getswitchinterval()):  # or the app has set its own meanwhile
            for seconds in self._apps_interval[-1:]:
                sys.setswitchinterval(seconds + _ROUNDING_S)
        del self._apps_interval[:-1]


def _is_short(interval_s: float) -> bool:
    return abs(interval_s - _SHORT_SWITCH_S) < _ROUNDING_S


def _wait_for_most_of(period: float, profiles: list[LoopProfile]) -> float | None:
    """Gives what is left of a random wait. The long wait of a stall is given up if the stall ends."""
    wait_ms, before = random_wait_ms(period), [profile.heartbeat.clocks for profile in profiles]
    while wait_ms > _LONGEST_SLEEP_MS:
        guard.sleep(_LONGEST_SLEEP_MS)
        wait_ms -= _LONGEST_SLEEP_MS
        if before != [profile.heartbeat.clocks for profile in profiles]:
            return None
    return wait_ms


def _count_own_waits() -> int:
    """Always 0 where the system does not count them by thread."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw if linux.is_available() else 0
