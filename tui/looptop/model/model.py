"""The model of everything that is being watched."""

from collections.abc import Iterator

from looptop.model import events
from looptop.model.account import Report, Totals
from looptop.model.load import LoadLog
from looptop.model.loop import LoopModel
from looptop.model.process import Process
from looptop.model.settings import Settings
from looptop.model.snapshot import LoopSnapshot, Run, Snapshot, Stall
from looptop.wire.messages import Beats, Counters, Loop, Sample

MAX_RESTING_LOOPS = 128
_KEEP_LATEST_RESTING = 32
_MAX_NOTICES = 20
_GLANCE_MS_A_LOOP = 45
_STALEST_MS = 3000


class Model:
    def __init__(self, settings: Settings, start: float) -> None:
        self._settings = settings
        self._start = self._now = start
        self._processes: dict[int, Process] = {}
        self._notices: dict[str, None] = {}
        self._load = LoadLog()
        self._loops_omitted = 0
        self._worst_forgotten: float | None = None
        self._was_reset = False

    @property
    def now(self) -> float:
        return self._now

    @property
    def loop_count(self) -> int:
        return sum(len(process.loops) for process in self._processes.values())

    def apply(self, event: events.Event) -> bool:
        """False if it only moved the clock on. A recording can leave such an event out."""
        match event:
            case events.Heard() if (process := self._processes.get(event.source)) and not process.ended:
                self._hear(process, event)
            case events.Tick():
                self.advance(event.at)
                return sum(loop.settle(event.at) for _, loop in self._loops()) > 0
            case events.Finished():
                self.advance(event.at)
                self.end()
            case events.Connected() if process := self._processes.get(event.source):
                process.greet(event.hello)
            case events.Connected():
                self._processes[event.source] = Process(event, self._settings, self._name_loop)
            case events.Notice():
                if len(self._notices) < _MAX_NOTICES:
                    self._notices[event.text] = None
            case events.Requests():
                self._load.add(event, [span for _, loop in self._loops() for span in loop.runs.spans()])
            case events.Reset():
                self._reset(event.at)
            case _ if (process := self._processes.get(event.source)) and not process.ended:
                self._tell_process(process, event)
        return True

    def advance(self, now: float) -> None:
        """The clock changes what a snapshot shows, but never what a later event does."""
        self._now = max(self._now, now)

    def end(self) -> None:
        """Judge what is still open, for a last snapshot."""
        for _, loop in self._loops():
            loop.settle(float("inf"))

    def running_loops(self, source: int) -> list[int]:
        process = self._processes.get(source)
        return [number for number, loop in process.loops.items() if loop.running] if process else []

    def unread_lines(self, source: int) -> list[tuple[str, int]]:
        """Lines that may be blamed, and whose source the model would like to be told."""
        process = self._processes.get(source)
        return sorted(process.code.unread) if process else []

    def has_stall(self) -> bool:
        return any(loop.is_overdue(self._now) for _, loop in self._loops())

    def snapshot(self) -> Snapshot:
        return self._assemble([loop.snapshot(self._now) for _, loop in self._loops()])

    def glance(self, loop_id: str | None) -> Snapshot:
        """For a screen that shows one loop. Among many others, those that are calm may be a few seconds old."""
        stale_ms = min(self.loop_count * _GLANCE_MS_A_LOOP, _STALEST_MS)
        return self._assemble([loop.glance(self._now, stale_ms * (loop.id != loop_id)) for _, loop in self._loops()])

    def _assemble(self, views: list[tuple[LoopSnapshot, tuple[Run, ...]]]) -> Snapshot:
        loops = tuple(loop for loop, _ in views)
        lags = [loop.overall.lag.max if loop.overall.lag else 0 for loop in loops]
        runs = (self._load.with_requests(run) for _, runs in views for run in runs)
        return Snapshot(
            start=self._start,
            now=self._now,
            threshold=self._settings.threshold_ms,
            loops=loops,
            loops_omitted=self._loops_omitted,
            worst_lag=max([*lags, self._worst_forgotten or 0]) if lags else self._worst_forgotten,
            runs=tuple(sorted(runs, key=lambda run: run.start)),
            notices=tuple(self._notices),
            load=self._load.view(),
        )

    def totals(self) -> dict[str, Totals]:
        return {loop.id: loop.ledger.totals() for _, loop in self._loops()}

    def report(self, epoch: float) -> Report:
        """`epoch` is the Unix time, in milliseconds, at which the events' clock read 0."""
        snapshot = self.snapshot()
        current = {loop.id: loop.current_stall for loop in snapshot.loops}
        whole_runs = {loop.id: loop.ledger.whole_run(current[loop.id]) for _, loop in self._loops()}
        return Report(snapshot, (epoch + snapshot.start) / 1000, whole_runs)

    def stalls_after(self, numbers: dict[str, int]) -> list[Stall]:
        """Those that have been judged since the given one of each loop, as far as they are still kept."""
        return [stall for _, loop in self._loops() for stall in loop.ledger.stalls.after(numbers.get(loop.id, 0))]

    def _loops(self) -> Iterator[tuple[Process, LoopModel]]:
        return ((process, loop) for process in self._processes.values() for loop in process.loops.values())

    def _hear(self, process: Process, event: events.Heard) -> None:
        process.hear(message := event.message, event.at)
        match message:
            case Beats() | Sample() if not self._was_reset:
                self._start = min(self._start, message.since)  # an agent's history reaches back before we came
            case Counters() if loop := process.loops.get(message.loop):
                loop.ledger.chart_counters(message)
            case Loop():
                self._forget_resting_loops()

    def _tell_process(self, process: Process, event: events.Event) -> None:
        match event:
            case events.Disconnected():
                process.end(event.at)
                self._forget_resting_loops()
            case events.ThreadReading() if loop := process.loops.get(event.loop):
                loop.trail.add_reading(event)
            case events.OutsideStacks():
                for loop in process.loops.values():
                    if loop.running and event.since > loop.last_beat:
                        loop.trail.add_outside(event, loop.description)
            case events.ProcessReading():
                process.reading = event
                for loop in process.loops.values():
                    if loop.running:
                        loop.ledger.chart_reading(event)
            case events.RunCutShort():
                for loop in process.loops.values():
                    if loop.id == event.loop_id:
                        loop.runs.cut_short(event.scenario, event.at, event.reason)
            case events.SourceRead():
                process.code.learn(event.excerpt)

    def _name_loop(self, pid: int, thread_id: int) -> str:
        """A process that calls exec, or a new one with an old PID, must not be taken for the earlier one."""
        taken = {loop.id for _, loop in self._loops()}
        name, repeat = f"{pid}:{thread_id}", 1
        while name in taken:
            repeat += 1
            name = f"{pid}:{thread_id}#{repeat}"
        return name

    def _forget_resting_loops(self) -> None:
        """Keep the latest and the worst of the loops that no longer run."""
        resting = [(process, loop) for process, loop in self._loops() if not loop.running and loop.last_beat]
        if len(resting) > MAX_RESTING_LOOPS:
            older = sorted(resting, key=lambda pair: pair[1].last_beat)[:-_KEEP_LATEST_RESTING]
            older.sort(key=lambda pair: pair[1].max_lag)
            for process, loop in older[: len(resting) - MAX_RESTING_LOOPS]:
                self._remember_lag(loop)
                self._loops_omitted += 1
                process.forget(loop)
        self._processes = {source: p for source, p in self._processes.items() if p.loops or not p.ended}

    def _remember_lag(self, loop: LoopModel) -> None:
        self._worst_forgotten = max(self._worst_forgotten or 0, loop.max_lag)

    def _reset(self, at: float) -> None:
        self._start, self._was_reset = at, True
        self._load.reset()
        for _, loop in self._loops():
            self._remember_lag(loop)
            loop.reset(at)
