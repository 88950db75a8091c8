"""One loop: routes its events to the topics, and gathers their views."""

from looptop.model import events
from looptop.model.cause import Cause, Shortage
from looptop.model.code.frames import Origin
from looptop.model.code.loops import kind_of
from looptop.model.exits import ran_out_of_heap
from looptop.model.findings import find_all
from looptop.model.findings.finding import Facts, Finding
from looptop.model.heartbeats import HeartbeatTracker
from looptop.model.history import HistoryBuilder
from looptop.model.lab.runs import RunLog
from looptop.model.lag.beats import Beat
from looptop.model.lag.health import judge_health
from looptop.model.lag.state import LagState
from looptop.model.lag.view import Health
from looptop.model.process_state import ProcessState
from looptop.model.profile.state import ProfileState
from looptop.model.report.totals import Totals
from looptop.model.report.view import WholeRun
from looptop.model.resources.cpu import CpuWaits
from looptop.model.resources.state import ResourcesState
from looptop.model.routes.endings import EndingsLog, read_endings
from looptop.model.routes.failing import FailingRoutes
from looptop.model.routes.state import RoutesState
from looptop.model.snapshot import LoopSnapshot, LoopState
from looptop.model.stalls.state import StallsState
from looptop.model.stalls.view import SiteTotal, Stall
from looptop.model.unmeasured import OFF
from looptop.model.waits.state import WaitsState
from looptop.model.waits.stuck_requests import StuckRequests
from looptop.wire import messages as wire

_NO_AGENT = "its loop has been too stuck to start the agent"
_OLD_AGENT = "its agent is from an older looptop. Restart the process with today's"


class LoopModel:
    def __init__(self, loop_id: str, description: wire.Loop, process: ProcessState) -> None:
        self.id = loop_id
        self.process = process
        self._introduced_at = process.heard_at
        self._warm_at = description.since + process.settings.warmup_ms
        self._cpu = CpuWaits()
        self._endings, self._app_endings = EndingsLog(), process.apps.endings_of(process.folder)
        self._failing = FailingRoutes(self._endings, self._app_endings)
        self._unavailable: dict[str, str] = {}
        self.stalls = StallsState(loop_id, process, self._cpu)
        self.beats = HeartbeatTracker(description, process, self.stalls, self._count)
        self.resources = ResourcesState(process.code, self._cpu, self._warm_at, process.settings.threshold_ms)
        stuck_ms = process.settings.stuck_ms
        self.waits = WaitsState(process.code, stuck_ms, StuckRequests(stuck_ms, self._endings, self._app_endings))
        self.routes = RoutesState(process.code)
        self.runs = RunLog(loop_id, process.interval)
        self.describe(description)
        self.reset(self._warm_at)

    @property
    def max_lag(self) -> float:
        """As --max-lag counts it."""
        return 0 if self.stalls.in_worker else self.lag.overall.max_lag

    @property
    def last_active(self) -> float:
        return self.beats.last_beat or self._introduced_at

    @property
    def _is_main(self) -> bool:
        return self.process.main_loop == self.description.loop

    def describe(self, description: wire.Loop) -> None:
        self.description = description
        self.stalls.in_worker, self.stalls.fixes = description.role == "worker", kind_of(description.runtime).fixes

    def reset(self, now: float) -> None:
        counts_from = max(now, self._warm_at)
        self.lag = LagState(self.process.interval, self._cpu)
        self.history = HistoryBuilder(counts_from)
        self.profile = ProfileState(self.process.code)
        self.routes = RoutesState(self.process.code)
        self._endings.forget_recent()
        self._failing.reset()
        self.beats.reset(counts_from)
        self.stalls.reset()
        self.resources.reset(counts_from)
        self.waits.reset()
        self.runs.forget_finished()

    def hear(self, message: wire.LoopMessage) -> None:
        match message:
            case wire.Beats():
                self.beats.add_beats(message, one_by_one=self.runs.is_open)  # a run needs its exact ends
            case wire.Dozed():
                self.beats.add_doze(message)
            case wire.Sample():
                self.beats.add_sample(message)
            case wire.Collected():
                self.stalls.seen.collections.append(message)
            case wire.Counters():
                self.resources.add_counters(message)
                self.history.add_counters(message)
                if message.heap and self._is_main:
                    self.process.memory.add_heap(message.at, message.heap)
            case wire.SyncIo() if self.beats.last_beat >= self.beats.meter.counts_from:
                self.resources.add_sync_call(message, self.beats.last_beat)
            case wire.RunStarted():
                self.routes.troubles.close_repeats(message.at)
                self.runs.start(message.scenario, message.at, message.parameters)
            case wire.RunEnded():
                self.runs.end(message)
            case wire.Profile() | wire.Routes() | wire.Delayed() | wire.Waits() | wire.Unavailable():
                if self.process.settings.detail != "off":  # another reader may have asked for it
                    self._hear_detail(message)
                if self.runs.is_open and isinstance(message, wire.Waits):
                    self.runs.note(self.findings(message.at), message.at)

    def observe(self, event: events.Observation) -> None:
        match event:
            case events.ThreadReading():
                self.history.add_thread_reading(event)
                self.stalls.seen.add_reading(event)
                self._cpu.add_reading(event)
            case events.RivalsReading():
                self._cpu.add_rivals(event)
            case events.OutsideStacks() if self.beats.running and event.since > self.beats.last_beat:
                self.stalls.seen.add_from_outside(event, self.description)
            case events.ProcessReading() if self.beats.running:
                self.history.add_reading(event)
                self.resources.add_reading(event)
            case events.RunCutShort() if event.loop_id == self.id:
                self.runs.cut_short(event.scenario, event.at, event.reason)
            case events.LoopStuck():
                span = event.loop, event.since, event.at
                self.hear(wire.Sample(*span, cpu=event.cpu, run_delay=event.run_delay, stack=event.stack, callback=1))
            case events.LoopFreed():
                self.hear(wire.Beats(event.loop, event.since, ((event.at - event.since, 0),), running=False))

    def end(self, now: float) -> list[Stall]:
        judged = self.beats.end(now)
        if unended := [stall for stall in judged if not stall.ended and stall.blocked and not stall.in_worker]:
            self.process.last_stall = unended[-1]
        self.runs.abandon(now)
        self.waits.settle()
        return judged

    def findings(self, now: float, current: Stall | None = None) -> tuple[Finding, ...]:
        if self.stalls.in_worker:
            return ()
        facts = Facts(
            now=now,
            is_running=self.beats.running,
            trends=self.lag.trends.view,
            sites=tuple(total for total in self.stalls.log.sites(current) if not self._is_harmless(total)),
            resources=self.resources.view(self.process.reading),
            memory=self.process.memory.view if self._is_main else None,
            ran_out_of_heap=ran_out_of_heap(self.process),
            hot_spots=self.profile.hot_spots,
            spins=self.profile.spins,
            waits=self.waits.view,
            failing=self._failing.view(now),
            repeats=self.routes.troubles.repeats(now),
            starved=self.routes.troubles.starved(now),
            thread_routes=self.routes.thread_routes,
            remedies=self.process.code.language.remedies,
        )
        return find_all(facts, is_alive=not self.process.ended)

    def snapshot(self, now: float) -> LoopSnapshot:
        process, current = self.process, self.beats.current_stall(now)
        uncounted = self._uncounted(now, current)
        until = now if current else self.beats.last_beat  # a loop that has stopped keeps its last picture
        lag = self.lag.view(until, uncounted)
        stalled = bool(current and current.blocked and not current.startup)
        return LoopSnapshot(
            id=self.id,
            source=process.source,
            pid=process.pid,
            name=process.name,
            folder=process.folder,
            traces_sync_io=process.traces_sync_io,
            runtime=self.description.runtime,
            thread=self.description.thread,
            role=self.description.role,
            state=self._state(now, current),
            health=Health.OK if self.stalls.in_worker else judge_health(lag.recent, stalled),
            taken_at=now,
            seen_until=until,
            lag=lag,
            stalls=self.stalls.log.view(current),
            resources=self.resources.view(process.reading),
            memory=process.memory.view,
            profile=self.profile.view(until),
            routes=self.routes.view(until, self.beats.meter.counts_from, current, lag),
            waits=self.waits.view,
            unmeasured=self._unmeasured(),
            excerpts=process.code.excerpts(),
            runs=self.runs.view(now, uncounted),
            findings=self.findings(now, current),
            events_dropped=process.events_dropped,
            scenarios=process.scenarios,
        )

    def has_changed(self, old: LoopSnapshot, now: float) -> bool:
        """Whether a stall, a run, a reset or a change of state makes the old snapshot unfit to be shown again."""
        if self.runs.is_open or self.beats.has_unjudged or self.beats.overdue(now) or old.stalls.current:
            return True
        was_reset = old.taken_at <= self.beats.meter.counts_from <= now
        return was_reset or (old.state, old.stalls.count) != (self._state(now, None), self.stalls.log.count)

    def totals(self) -> Totals:
        return Totals(self.lag.overall.totals(), self.stalls.log.totals(), self.routes.totals())

    def whole_run(self, now: float) -> WholeRun:
        current = self.beats.current_stall(now)
        history, until = self.history.view(self._uncounted(now, current)), now if current else self.last_active
        since = min(self.beats.meter.counts_from, until)  # a loop may end before its warm-up does
        return WholeRun(since, until, history, self.stalls.log.stacks(current))

    def _is_harmless(self, total: SiteTotal) -> bool:
        """True for stalls that get no finding: those of start-up and of worker threads, those that only a wait for a
        CPU made long, and a library's work before the first request, if it delayed none."""
        site, served_at = total.worst.site, self.stalls.served_at
        in_library = site is not None and site.origin is Origin.LIBRARY and not total.routes
        is_early = served_at is not None and total.last_at < min(served_at, self.beats.start_up_ends)
        only_waited = total.stretched == total.count and (
            site is not None or total.worst.shortage is not Shortage.QUOTA
        )
        return total.worst.is_expected or only_waited or (in_library and is_early and not total.worst.delayed)

    def _hear_detail(self, message: wire.DetailMessage) -> None:
        self._unavailable.pop(str(message.__struct_config__.tag), None)
        match message:
            case wire.Unavailable() if message.feature in (*wire.FEATURES, wire.TIME):
                if not message.failed:  # the model keeps failures, which outlive their loops
                    self._unavailable[message.feature] = message.reason.rstrip(".")
                if message.feature == "waits":
                    self.waits.forget_census()
            case wire.Profile() if message.at > self.beats.meter.counts_from:
                unjudged = self.beats.unjudged_stalls(self.beats.current_stall(self.process.heard_at))
                self.routes.add_busy(self.profile.add(message), message.followed, unjudged)
            case wire.Routes():
                self.stalls.followed = message.followed
                if message.parts:
                    self._unavailable.pop(wire.TIME, None)
                self._hear_endings(message)
                if message.at > self.beats.meter.counts_from:
                    self.routes.add_counts(message)
            case wire.Delayed():
                self.stalls.delayed.append(message)
            case wire.Waits() if message.at >= self._warm_at:
                self.waits.add(message)
                self._failing.add_census(message.at, self.waits.standing)

    def _hear_endings(self, message: wire.Routes) -> None:
        for counts in (each for each in message.routes if each.requests):
            if self.stalls.served_at is None:
                self.stalls.served_at = message.at - (message.first_ended or 0)
            endings = read_endings(counts, message)
            for log in (self._endings, self._app_endings):
                log.add(endings, in_warm_up=message.at <= self.beats.meter.counts_from)
            self.waits.add_endings(endings)
            self._failing.judge(counts.route, message.at)

    def _unmeasured(self) -> dict[str, str]:
        if self.process.settings.detail == "off":
            return dict.fromkeys(wire.FEATURES, OFF)
        if self.process.features is None:
            return dict.fromkeys(wire.FEATURES, _NO_AGENT)
        return {each: _OLD_AGENT for each in wire.FEATURES if each not in self.process.features} | self._unavailable

    def _state(self, now: float, current: Stall | None) -> LoopState:
        if self.process.ended:
            return LoopState.ENDED
        if not self.beats.running:
            return LoopState.STOPPED
        if current and current.cause is Cause.SUSPENDED:
            return LoopState.SUSPENDED
        return LoopState.WARMING_UP if now < self._warm_at else LoopState.RUNNING

    def _count(self, beat: Beat, stall: Stall | None) -> None:
        if stall:
            beat = beat._replace(startup=stall.startup)
            self.routes.add_stall(stall, kind_of(self.description.runtime).misses_kernel_wait)
        self.lag.add(beat)
        self.history.add(beat)
        self.runs.add(beat)

    def _uncounted(self, now: float, current: Stall | None) -> list[Beat]:
        beats = self.beats.uncounted(now, current)
        return [beat._replace(busy=None) for beat in beats] if self.lag.overall.lacks_elu else beats
