"""One loop: turns its heartbeats into figures, and its late ones into stalls."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from looptop.model.batches import as_one, batches
from looptop.model.causes import is_suspended
from looptop.model.code import choose_site
from looptop.model.diagnosis import diagnose
from looptop.model.evidence import gather
from looptop.model.findings import Facts, find
from looptop.model.health import judge_health
from looptop.model.ledger import Ledger
from looptop.model.runs import RunLog
from looptop.model.snapshot import Cause, LoopSnapshot, LoopState, Run, Stall
from looptop.model.tally import Beat
from looptop.model.trail import Glimpse, Trail
from looptop.wire.messages import Beats, Counters, Loop, Sample, SyncIo

if TYPE_CHECKING:
    from looptop.model.process import Process

BATCH_MS = 100  # an agent whose loop runs says something at least this often
_SILENCE_MARGIN_MS = 50
_SETTLE_MS = 60  # the kernel's account of a stall comes with the first look after it
_ROUNDING_MS = 0.5


class _Unsettled(NamedTuple):
    beat: Beat
    due: float
    idle: float | None
    glimpses: list[Glimpse]
    ended: bool = True


class LoopModel:
    def __init__(self, loop_id: str, description: Loop, process: "Process") -> None:
        self.id = loop_id
        self.description = description
        self.running = False
        self.last_beat = 0.0
        self.trail = Trail(process.code)
        self.runs = RunLog(loop_id, process.hello.interval)
        self._process = process
        self._interval = process.hello.interval
        self._threshold = process.settings.threshold_ms
        self._warm_at = description.since + process.settings.warmup_ms
        self.ledger = Ledger(self._interval, self._warm_at)
        self._unsettled: deque[_Unsettled] = deque()
        self._stalls_ever = 0
        self._counters: Counters | None = None
        self._glanced: tuple[object, tuple[LoopSnapshot, tuple[Run, ...]]] | None = None

    @property
    def max_lag(self) -> float:
        return self.ledger.overall.max_lag

    def add_beats(self, message: Beats) -> None:
        since = message.since
        if self.trail.glimpses and since - self.last_beat > self._threshold and self.running:
            self._add_beat(self.last_beat, since, 0)  # it was stuck from before its heartbeat could start
        for batch in batches(message.beats):
            plain = since >= self.ledger.counts_from and not self.runs.is_open
            if plain and (whole := as_one(since, batch, self._interval, self._threshold)):
                self.trail.take_until(whole.at + _ROUNDING_MS)
                self.ledger.add(whole)
                since = whole.at
                continue
            for gap, idle in batch:
                self._add_beat(since, since + gap, idle)
                since += gap
        self.last_beat, self.running = since, message.running
        if not self.running:
            self.trail.glimpses.clear()

    def add_sample(self, sample: Sample) -> None:
        if sample.since >= self.last_beat - _ROUNDING_MS:
            self.last_beat, self.running = sample.since, True
            self.trail.add_sample(sample)

    def add_counters(self, counters: Counters) -> None:
        self._counters = counters
        if counters.at >= self.ledger.counts_from:
            self.ledger.pressure.add_counters(counters)

    def add_sync_io(self, message: SyncIo) -> None:
        site = choose_site(self._process.code.callback(message.stack))
        if site and self.last_beat >= self.ledger.counts_from:
            self.ledger.pressure.add_sync_call(message.call, site, message.count)

    def settle(self, now: float) -> bool:
        """Judge the stalls whose evidence is all in. It must say whether it changed anything, for recordings."""
        before = len(self._unsettled), len(self.trail.readings)
        while self._unsettled and self._unsettled[0].beat.at + _SETTLE_MS <= now:
            self._stalls_ever += 1
            self.ledger.stalls.add(self._diagnose(self._unsettled.popleft(), self._stalls_ever))
        if not self._unsettled:
            self.trail.forget_readings(before=self.last_beat)
        return before != (len(self._unsettled), len(self.trail.readings))

    def end(self, now: float) -> None:
        """No more will be heard. A stall that was going on stays one that never ended."""
        if current := self._overdue(now):
            self._count(current)
        self.runs.abandon(now)
        self.running = False
        self.last_beat = now if current else self.last_beat
        self.settle(float("inf"))

    def reset(self, now: float) -> None:
        self._unsettled.clear()
        self.ledger = Ledger(self._interval, max(now, self._warm_at))
        self.runs.forget_finished()

    def is_overdue(self, now: float) -> bool:
        return self._overdue(now) is not None

    def glance(self, now: float, stale_ms: float) -> tuple[LoopSnapshot, tuple[Run, ...]]:
        """A recent snapshot, unless something that matters has happened since."""
        if not stale_ms or self.runs.is_open or self.is_overdue(now):
            self._glanced = None
            return self.snapshot(now)
        # Each loop at its own moment, so that no frame has to work out all of them.
        period = (now + self.description.loop * 97) // stale_ms if self.running else self.last_beat
        news = period, self.ledger, self.ledger.stalls.count, self._process.ended
        if self._glanced is None or self._glanced[0] != news:
            self._glanced = news, self.snapshot(now)
        return self._glanced[1]

    def snapshot(self, now: float) -> tuple[LoopSnapshot, tuple[Run, ...]]:
        ledger, process = self.ledger, self._process
        late = self._overdue(now)
        current = late and self._diagnose(late, self._stalls_ever + len(self._unsettled) + 1)
        suspended = current is not None and current.cause is Cause.SUSPENDED
        overdue = late.beat if late and not suspended else None
        shown_until = now if late else self.last_beat  # a loop that has stopped keeps its last picture
        if overdue:
            ledger.window.slide_to(now)
        recent, overall = ledger.window.figures(overdue), ledger.overall.figures(overdue)
        stalls, sites = ledger.stalls.view(current)
        max_lag = overall.lag.max if overall.lag else 0
        snapshot = LoopSnapshot(
            id=self.id,
            source=process.source,
            pid=process.pid,
            runtime=self.description.runtime,
            thread=self.description.thread,
            state=self._state(now, suspended),
            health=judge_health(recent, stalled=overdue is not None),
            recent=recent,
            overall=overall,
            elu_now=ledger.window.elu(1000, overdue),
            timeline=ledger.timeline.until(shown_until, overdue),
            current_stall=current,
            stalls=stalls,
            stall_count=ledger.stalls.count + (current is not None),
            blocked=sum(total.blocked for total in sites),
            sites=sites,
            findings=find(Facts(sites, max_lag, ledger.trends, ledger.pressure, process.code.language.remedies)),
            sync_calls=ledger.pressure.sync_calls(),
            counters=self._counters,
            process=process.reading,
            events_dropped=process.events_dropped,
            scenarios=process.hello.scenarios,
        )
        return snapshot, self.runs.view(now, overdue)

    def _state(self, now: float, suspended: bool) -> LoopState:
        if self._process.ended:
            return LoopState.ENDED
        if not self.running:
            return LoopState.STOPPED
        if suspended:
            return LoopState.SUSPENDED
        return LoopState.WARMING_UP if now < self._warm_at else LoopState.RUNNING

    def _add_beat(self, since: float, at: float, idle: float | None) -> None:
        glimpses = self.trail.take_until(at + _ROUNDING_MS)
        beat = self._measure(since, at, idle, fired=True)
        if beat is not None and beat.lag >= self._threshold:
            self._count(_Unsettled(beat, since + self._interval, idle, glimpses))
        elif beat is not None:
            self.ledger.add(beat)
            self.runs.add(beat)

    def _count(self, stall: _Unsettled) -> None:
        self._unsettled.append(stall)
        if not is_suspended(gather(stall.due, stall.beat.at, stall.glimpses, self.trail.readings)):
            self.ledger.add(stall.beat)
            self.runs.add(stall.beat)

    def _measure(self, since: float, at: float, idle: float | None, fired: bool) -> Beat | None:
        """Only the part after the warm-up, or the last reset, counts."""
        counts_from = self.ledger.counts_from
        if at <= max(counts_from, since):
            return None
        gap = at - max(since, counts_from)
        lag = max(at - max(since + self._interval, counts_from), 0)
        busy = None if idle is None else max(1 - idle / (at - since), 0) * gap
        if busy is not None and lag >= self._threshold:
            busy = max(busy, lag)  # such as a wait for the GIL, which the loop's own clock takes for idle time
        is_beat = at - since >= self._interval / 2
        return Beat(at, gap, lag, busy, int(is_beat and fired), int(lag // self._interval) + is_beat)

    def _overdue(self, now: float) -> _Unsettled | None:
        """The stall that is going on now, if there is one."""
        if not self.running:
            return None
        since, end = self.last_beat, now
        sampled = next((each.at for each in reversed(self.trail.glimpses) if each.sample), None)
        next_batch = self._process.heard_at + BATCH_MS
        if now < next_batch + _SILENCE_MARGIN_MS:
            if sampled is None:
                return None
            end = sampled
        elif sampled is None:
            # Beats that were waiting for the next batch may be held up too, so this is the least it can be.
            since = max(since, next_batch - self._interval)
        beat = self._measure(since, end, 0, fired=False)
        if beat is None or beat.lag < self._threshold:
            return None
        if self.ledger.overall.lacks_elu:
            beat = beat._replace(busy=None)
        return _Unsettled(beat, since + self._interval, None, self.trail.glimpses, ended=False)

    def _diagnose(self, stall: _Unsettled, number: int) -> Stall:
        collecting_since = None if stall.ended else self._process.collecting_since
        readings, collections = self.trail.readings, self.trail.collections
        seen = gather(stall.due, stall.beat.at, stall.glimpses, readings, stall.idle, collecting_since, collections)
        return diagnose(self.id, number, stall.beat.at, stall.beat.lag, stall.ended, seen, self._process.code)
