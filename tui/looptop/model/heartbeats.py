"""Follows one loop's heartbeats: tells the late ones from the rest, and knows whether one is overdue now."""

from collections import deque
from collections.abc import Callable

from looptop.model.cause import Cause
from looptop.model.lag.beats import Beat, BeatMeter, batches
from looptop.model.process_state import ProcessState
from looptop.model.stalls.diagnosis import LoopAge
from looptop.model.stalls.state import LateBeat, StallsState
from looptop.model.stalls.view import Stall
from looptop.wire import messages as wire

_SILENCE_MARGIN_MS = 50
_ROUNDING_MS = 0.5
_START_UP_MS = 30_000
_START_UP_IDLE_MS = 100
_JOINING_MS = 2000  # the time that an agent takes to set itself up after attaching to a running loop


class HeartbeatTracker:
    """Calls `count` with each beat in order, along with its stall if the beat was late."""

    def __init__(
        self,
        description: wire.Loop,
        process: ProcessState,
        stalls: StallsState,
        count: Callable[[Beat, Stall | None], None],
    ) -> None:
        self.running = False
        self.last_beat = 0.0
        self.meter = BeatMeter(process.interval, process.settings.threshold_ms, 0)
        self._process, self._stalls, self._count = process, stalls, count
        # A late beat is counted only once it is known not to be a suspension. Later beats queue behind it.
        self._uncounted: deque[LateBeat | Beat] = deque()
        self._quiet_ms = 0.0
        self._began_at, self._watched_from = description.since, process.heard_at
        self.start_up_ends = 0.0 if description.adopted else description.since + _START_UP_MS
        self._joined_by = description.since + _JOINING_MS if description.adopted else 0.0
        self._idle_ms = 0.0

    @property
    def has_unjudged(self) -> bool:
        return bool(self._uncounted)

    def reset(self, counts_from: float) -> None:
        self.meter = BeatMeter(self._process.interval, self.meter.threshold, counts_from)
        self._uncounted.clear()

    def add_sample(self, sample: wire.Sample) -> None:
        if sample.since >= self.last_beat - _ROUNDING_MS:
            self._resume(sample.since)
            self._stalls.seen.add_from_agent(sample)

    def add_beats(self, message: wire.Beats, one_by_one: bool) -> None:
        since, seen = message.since, self._stalls.seen
        if seen.samples and self.running and since - self.last_beat > self.meter.threshold:
            self._add_beat(self.last_beat, since, 0)  # the loop was stuck before its heartbeat could start
        self._resume(since)
        for batch in batches(message.beats):
            if not (one_by_one or self._age(since) == "starting") and (whole := self.meter.measure_batch(since, batch)):
                seen.take_until(whole.at + _ROUNDING_MS)
                self._add_on_time(whole)
                since = whole.at
                continue
            for gap, idle in batch:
                self._add_beat(since, since + gap, idle)
                since += gap
        self.last_beat, self.running, self._quiet_ms = since, message.running, message.quiet
        if not self.running:
            seen.forget_samples()
        if not self._uncounted:
            seen.forget_readings(before=since)

    def add_doze(self, doze: wire.Dozed) -> None:
        self._resume(doze.at)
        self._stalls.seen.forget_samples()
        self._quiet_ms = doze.quiet
        self._idle_ms += max(doze.at - doze.since, 0)
        if (span := doze.at - max(doze.since, self.meter.counts_from)) > 0:
            is_watched = doze.since >= self._watched_from
            self._add_on_time(Beat(doze.at, span, lag=0, busy=0, seen=0, expected=0, is_watched=is_watched))

    def lose_track(self) -> None:
        """Messages were lost. One may have said that the loop stopped, or that its stack changed."""
        self.running, self.start_up_ends = False, 0
        self._stalls.seen.forget_samples()

    def settle(self, now: float) -> list[Stall]:
        """Judge the stalls whose evidence is all in."""
        judged = []
        while self._uncounted:
            first = self._uncounted[0]
            if isinstance(first, Beat):
                self._count(first, None)
            elif self._stalls.is_ready(first, now, self.last_beat):
                judged.append(stall := self._stalls.judge(first))
                if stall.cause is not Cause.SUSPENDED:
                    self._count(first.beat, stall)
            else:
                break
            self._uncounted.popleft()
        return judged

    def end(self, now: float) -> list[Stall]:
        """Called when no more messages will come. A stall that is still going on is judged as one that never ended."""
        if current := self.overdue(now):
            self._uncounted.append(current)
            self.last_beat = now
        self.running = False
        return self.settle(float("inf"))

    def current_stall(self, now: float) -> Stall | None:
        late = self.overdue(now)
        return late and self._stalls.preview(late, ahead=sum(isinstance(each, LateBeat) for each in self._uncounted))

    def unjudged_stalls(self, current: Stall | None) -> list[Stall]:
        """The stalls that await judgement and the current one, on the evidence so far. Suspensions are left out."""
        stalls = [self._stalls.preview(each) for each in self._uncounted if isinstance(each, LateBeat)]
        return [stall for stall in (*stalls, current) if stall and stall.blocked]

    def uncounted(self, now: float, current: Stall | None) -> list[Beat]:
        """The beats that are not counted yet, so that views show a stall's lag at once.

        Likely suspensions are left out.
        """
        beats = []
        for each in self._uncounted:
            if isinstance(each, Beat):
                beats.append(each)
            elif (stall := self._stalls.preview(each)).blocked:
                beats.append(each.beat._replace(startup=stall.startup))
        if current and current.blocked and (late := self.overdue(now)):
            beats.append(late.beat._replace(startup=current.startup))
        return beats

    def overdue(self, now: float) -> LateBeat | None:
        """The stall that is going on now, if there is one."""
        if not self.running:
            return None
        samples, meter = self._stalls.seen.samples, self.meter
        since, end = self.last_beat, now
        sampled_at = next((each.at for each in reversed(samples) if each.message), None)
        next_batch = self._process.heard_at + self._quiet_ms + wire.BATCH_MS
        if now < next_batch + _SILENCE_MARGIN_MS:
            if sampled_at is None:
                return None
            end = sampled_at
        elif sampled_at is None:
            # The agent is silent. It may have had on-time beats waiting for its next batch, so count the stall only
            # from when that batch was due.
            since = max(since, next_batch - meter.interval)
        beat = meter.measure(since, end, 0, fired=False)
        if beat is None or beat.lag < meter.threshold:
            return None
        # A stall that outlasts the time for start-up may be a hang. It counts as start-up again only if it ends.
        age = "settled" if since < self.start_up_ends <= end else self._age(since)
        return LateBeat(beat, since + meter.interval, None, samples, age, ended=False)

    def _resume(self, at: float) -> None:
        if not self.last_beat and at > self._began_at + wire.BATCH_MS:
            self.start_up_ends = 0  # its first beats were not heard, so how long it has been idle is unknown
        self.last_beat, self.running, self._quiet_ms = at, True, 0

    def _age(self, at: float) -> LoopAge:
        if at >= self.start_up_ends:
            return "joined" if at < self._joined_by else "settled"
        return "starting" if self._idle_ms < _START_UP_IDLE_MS else "young"

    def _add_beat(self, since: float, at: float, idle: float | None) -> None:
        samples = self._stalls.seen.take_until(at + _ROUNDING_MS)
        beat = self.meter.measure(since, at, idle)
        if beat and beat.lag >= self.meter.threshold:
            self._uncounted.append(LateBeat(beat, since + self.meter.interval, idle, samples, self._age(since)))
        elif beat:
            self._add_on_time(beat)
        # Count at most one interval. Any longer in the poll was a wait for a CPU, which does not show that start-up is
        # over.
        self._idle_ms += min(at - since if idle is None else idle, self.meter.interval)

    def _add_on_time(self, beat: Beat) -> None:
        if self._uncounted:
            self._uncounted.append(beat)
        else:
            self._count(beat, None)
