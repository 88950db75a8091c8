"""One loop: routes its events to the topics, and gathers their views."""

from collections import deque

from looptop.model import events
from looptop.model.cause import Cause
from looptop.model.code.frames import choose_site
from looptop.model.findings import find_all
from looptop.model.findings.finding import Facts, Finding
from looptop.model.history import HistoryBuilder
from looptop.model.lab.runs import RunLog
from looptop.model.lag.beats import Beat, BeatMeter, batches
from looptop.model.lag.health import judge_health
from looptop.model.lag.state import LagState
from looptop.model.process_state import ProcessState
from looptop.model.report import Totals, WholeRun
from looptop.model.resources.state import ResourcesState
from looptop.model.snapshot import LoopSnapshot, LoopState
from looptop.model.stalls.state import LateBeat, StallsState
from looptop.model.stalls.view import Stall
from looptop.wire import messages as wire

_SILENCE_MARGIN_MS = 50
_SETTLE_MS = 60  # the kernel's figures for a stall come with the first reading after it
_ROUNDING_MS = 0.5


class LoopModel:
    def __init__(self, loop_id: str, description: wire.Loop, process: ProcessState) -> None:
        self.id = loop_id
        self.description = description
        self.process = process
        self.running = False
        self.last_beat = 0.0
        self._introduced_at = process.heard_at
        self._warm_at = description.since + process.settings.warmup_ms
        # A late beat is counted only once it is known not to be a suspension. Later beats queue behind it.
        self._uncounted: deque[LateBeat | Beat] = deque()
        self.stalls = StallsState(loop_id, process)
        self.resources = ResourcesState(self._warm_at)
        self.runs = RunLog(loop_id, process.interval)
        self.reset(self._warm_at)

    @property
    def max_lag(self) -> float:
        return self.lag.overall.max_lag

    @property
    def last_active(self) -> float:
        return self.last_beat or self._introduced_at

    def reset(self, now: float) -> None:
        counts_from = max(now, self._warm_at)
        self._meter = BeatMeter(self.process.interval, self.process.settings.threshold_ms, counts_from)
        self._uncounted.clear()
        self.lag = LagState(self.process.interval)
        self.history = HistoryBuilder(counts_from)
        self.stalls.reset()
        self.resources.reset(counts_from)
        self.runs.forget_finished()

    def hear(self, message: wire.Message) -> None:
        match message:
            case wire.Beats():
                self._add_beats(message)
            case wire.Sample():
                self._add_sample(message)
            case wire.Collected():
                self.stalls.seen.collections.append(message)
            case wire.Counters():
                self.resources.add_counters(message)
                self.history.add_counters(message)
            case wire.SyncIo():
                site = choose_site(self.process.code.callback(message.stack))
                if site and self.last_beat >= self._meter.counts_from:
                    self.resources.add_sync_call(message.call, site, message.count)
            case wire.RunStarted():
                self.runs.start(message.scenario, message.at, message.parameters)
            case wire.RunEnded():
                self.runs.end(message)

    def observe(self, event: events.Observation) -> None:
        match event:
            case events.ThreadReading():
                self.stalls.seen.add_reading(event)
            case events.OutsideStacks() if self.running and event.since > self.last_beat:
                self.stalls.seen.add_from_outside(event, self.description)
            case events.ProcessReading() if self.running:
                self.history.add_reading(event)
            case events.RunCutShort() if event.loop_id == self.id:
                self.runs.cut_short(event.scenario, event.at, event.reason)
            case events.LoopStuck():
                sample = wire.Sample(event.loop, event.since, event.at, cpu=event.cpu, stack=event.stack, callback=1)
                self._add_sample(sample)
            case events.LoopFreed():
                self._add_beats(wire.Beats(event.loop, event.since, ((event.at - event.since, 0),), running=False))

    def lose_track(self) -> None:
        """Messages were lost. One may have said that the loop stopped, or that its stack changed."""
        self.running = False
        self.stalls.seen.forget_samples()

    def settle(self, now: float) -> list[Stall]:
        """Judge the stalls whose evidence is all in."""
        judged = []
        while self._uncounted:
            first = self._uncounted[0]
            if isinstance(first, Beat):
                self._count(first)
            elif first.beat.at + _SETTLE_MS <= now:
                judged.append(stall := self.stalls.judge(first))
                if stall.cause is not Cause.SUSPENDED:
                    self._count(first.beat)
            else:
                break
            self._uncounted.popleft()
        return judged

    def end(self, now: float) -> list[Stall]:
        """No more will be heard. A stall that was going on is judged as one that never ended."""
        if current := self._overdue(now):
            self._uncounted.append(current)
            self.last_beat = now
        self.running = False
        judged = self.settle(float("inf"))
        self.runs.abandon(now)
        return judged

    def is_overdue(self, now: float) -> bool:
        return self._overdue(now) is not None

    def current_stall(self, now: float) -> Stall | None:
        late = self._overdue(now)
        return late and self.stalls.preview(late, ahead=sum(isinstance(each, LateBeat) for each in self._uncounted))

    def findings(self, current: Stall | None) -> tuple[Finding, ...]:
        facts = Facts(
            max_lag=max(self.max_lag, current.blocked if current else 0),
            trends=self.lag.trends.view,
            sites=self.stalls.log.sites(current),
            resources=self.resources.view(self.process.reading),
            remedies=self.process.code.language.remedies,
        )
        return find_all(facts)

    def snapshot(self, now: float) -> LoopSnapshot:
        process, current = self.process, self.current_stall(now)
        uncounted = self._uncounted_beats(now, current)
        # A loop that has stopped keeps its last picture.
        lag = self.lag.view(now if current else self.last_beat, uncounted)
        return LoopSnapshot(
            id=self.id,
            source=process.source,
            pid=process.pid,
            runtime=self.description.runtime,
            thread=self.description.thread,
            state=self._state(now, current),
            health=judge_health(lag.recent, stalled=bool(current and current.blocked)),
            taken_at=now,
            lag=lag,
            stalls=self.stalls.log.view(current),
            resources=self.resources.view(process.reading),
            runs=self.runs.view(now, uncounted),
            findings=self.findings(current),
            events_dropped=process.events_dropped,
            scenarios=process.scenarios,
        )

    def has_changed(self, old: LoopSnapshot, now: float) -> bool:
        """Whether more than its ordinary figures would differ in a new snapshot."""
        if self.runs.is_open or self._uncounted or self.is_overdue(now) or old.stalls.current:
            return True
        was_reset = old.taken_at <= self._meter.counts_from <= now
        return was_reset or (old.state, old.stalls.count) != (self._state(now, None), self.stalls.log.count)

    def totals(self) -> Totals:
        return Totals(self.lag.overall.totals(), self.stalls.log.totals())

    def whole_run(self, now: float) -> WholeRun:
        current = self.current_stall(now)
        return WholeRun(self.history.view(self._uncounted_beats(now, current)), self.stalls.log.stacks(current))

    def _state(self, now: float, current: Stall | None) -> LoopState:
        if self.process.ended:
            return LoopState.ENDED
        if not self.running:
            return LoopState.STOPPED
        if current and current.cause is Cause.SUSPENDED:
            return LoopState.SUSPENDED
        return LoopState.WARMING_UP if now < self._warm_at else LoopState.RUNNING

    def _add_sample(self, sample: wire.Sample) -> None:
        if sample.since >= self.last_beat - _ROUNDING_MS:
            self.last_beat, self.running = sample.since, True
            self.stalls.seen.add_from_agent(sample)

    def _add_beats(self, message: wire.Beats) -> None:
        since, seen = message.since, self.stalls.seen
        if seen.samples and self.running and since - self.last_beat > self._meter.threshold:
            self._add_beat(self.last_beat, since, 0)  # it was stuck from before its heartbeat could start
        for batch in batches(message.beats):
            # A run needs its exact ends, so its beats are measured one by one.
            if not self.runs.is_open and (whole := self._meter.measure_batch(since, batch)):
                seen.take_until(whole.at + _ROUNDING_MS)
                self._add_on_time(whole)
                since = whole.at
                continue
            for gap, idle in batch:
                self._add_beat(since, since + gap, idle)
                since += gap
        self.last_beat, self.running = since, message.running
        if not self.running:
            seen.forget_samples()
        if not self._uncounted:
            seen.forget_readings(before=since)

    def _add_beat(self, since: float, at: float, idle: float | None) -> None:
        samples = self.stalls.seen.take_until(at + _ROUNDING_MS)
        beat = self._meter.measure(since, at, idle)
        if beat and beat.lag >= self._meter.threshold:
            self._uncounted.append(LateBeat(beat, since + self._meter.interval, idle, samples))
        elif beat:
            self._add_on_time(beat)

    def _add_on_time(self, beat: Beat) -> None:
        if self._uncounted:
            self._uncounted.append(beat)
        else:
            self._count(beat)

    def _count(self, beat: Beat) -> None:
        self.lag.add(beat)
        self.history.add(beat)
        self.runs.add(beat)

    def _uncounted_beats(self, now: float, current: Stall | None) -> list[Beat]:
        """For views, which show a stall's lag at once unless it looks like a suspension so far."""
        beats = []
        for each in self._uncounted:
            if isinstance(each, Beat):
                beats.append(each)
            elif self.stalls.preview(each).blocked:
                beats.append(each.beat)
        if current and current.blocked and (late := self._overdue(now)):
            beats.append(late.beat)
        return beats

    def _overdue(self, now: float) -> LateBeat | None:
        """The stall that is going on now, if there is one."""
        if not self.running:
            return None
        samples, meter = self.stalls.seen.samples, self._meter
        since, end = self.last_beat, now
        sampled_at = next((each.at for each in reversed(samples) if each.message), None)
        next_batch = self.process.heard_at + wire.BATCH_MS
        if now < next_batch + _SILENCE_MARGIN_MS:
            if sampled_at is None:
                return None
            end = sampled_at
        elif sampled_at is None:
            # The agent is silent. Beats may be waiting for its next batch, so the stall began then at the latest.
            since = max(since, next_batch - meter.interval)
        beat = meter.measure(since, end, 0, fired=False)
        if beat is None or beat.lag < meter.threshold:
            return None
        if self.lag.overall.lacks_elu:
            beat = beat._replace(busy=None)
        return LateBeat(beat, since + meter.interval, None, samples, ended=False)
