"""The model of everything that is being watched. It routes events to processes, and gathers their loops' views."""

from collections.abc import Iterator, Mapping

from looptop.formatting import printable
from looptop.model import events
from looptop.model.code.code import Code
from looptop.model.code.frames import Position
from looptop.model.exits import Exit, judge_exit
from looptop.model.lab.load import LoadLog
from looptop.model.loop import LoopModel
from looptop.model.news import ExitNews, NoticeNews, Publisher, StallNews
from looptop.model.process import Process
from looptop.model.process_state import ProcessState
from looptop.model.report.build import build_report, with_loop
from looptop.model.report.merge import Sum
from looptop.model.report.totals import Totals
from looptop.model.report.view import FullReport
from looptop.model.routes.endings import Apps
from looptop.model.settings import Settings
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.model.stalls.view import Stall
from looptop.model.unmeasured import FailureLog, Unmeasured, sentences
from looptop.wire import messages as wire

MAX_RESTING_LOOPS = 128
MAX_NOTICES = 50
_KEEP_LATEST_RESTING = 32
_MAX_UNREACHED = 256
_MAX_EXITS = 256
_RECENT_DEATH_MS = 30_000


def _exit_rank(ending: Exit) -> tuple[bool, bool]:
    return ending.cause is None, not ending.is_notable


class Model:
    """Only `apply` and `advance` change it."""

    def __init__(self, settings: Settings, start: float) -> None:
        self.news = Publisher()
        self._settings = settings
        self._start = self._now = start
        self._processes: dict[int, Process] = {}
        self._notices: dict[str, None] = {}
        self._load = LoadLog()
        self._loops_omitted = 0
        self._omitted = Sum()  # their figures
        self._worst_forgotten: float | None = None
        self._was_reset = False
        self._failure: str | None = None
        self._agent_failures = FailureLog()
        self._unreached: dict[int, Unmeasured] = {}
        self._apps = Apps()
        self._exits: dict[int, Exit] = {}  # by source
        self._last_death: ExitNews | None = None

    @property
    def now(self) -> float:
        return self._now

    @property
    def loop_count(self) -> int:
        return sum(len(process.loops) for process in self._processes.values())

    def apply(self, event: events.Event) -> bool:
        """Returns False if the event only moved the clock on, so that a recording can leave it out."""
        match event:
            case events.Heard():
                if process := self._living(event.source):
                    self._hear(process, event)
            case events.Tick():
                self.advance(event.at)
                judged = self._settle(event.at)
                self.news.check(self._loops(), self._now)
                return judged > 0
            case events.Finished():
                self.advance(event.at)
                self._settle(float("inf"))
                for loop in self._loops():
                    loop.waits.settle()
                self.news.check(self._loops(), self._now, at_once=True)
            case events.Connected():
                self._process(event.source, event.pid, event.hello.language, event.at).greet(event.hello)
            case events.Disconnected():
                if process := self._living(event.source):
                    self._end(process, event.at)
            case events.Exited():
                self._hear_exit(event)
            case events.Unreached():
                self._add_unreached(event)
            case events.Notice():
                self._add_notice(event.text)
            case events.Failed():
                self._failure = event.text
                self._add_notice(event.text)
            case events.Requests():
                self._load.add(event, [span for loop in self._loops() for span in loop.runs.spans()])
            case events.Reset():
                self._reset(event.at)
            case _:
                if isinstance(event, events.LoopStuck) and event.source not in self._processes:
                    self._process(event.source, event.pid, "python", event.at).state.code.set_roots("", event.stdlib)
                if process := self._living(event.source):
                    process.observe(event)
        return True

    def advance(self, now: float) -> None:
        """The clock changes what a snapshot shows, but never what a later event does."""
        self._now = max(self._now, now)

    def unread_lines(self, source: int) -> list[Position]:
        """Lines that may be blamed, and whose source the model has not been given."""
        process = self._living(source)
        return sorted(process.state.code.unread) if process else []

    def has_stall(self) -> bool:
        return any(loop.beats.overdue(self._now) for loop in self._loops())

    def has_open_run(self) -> bool:
        return any(loop.runs.is_open for loop in self._loops())

    def snapshot(self, reusable: Mapping[str, LoopSnapshot] | None = None) -> Snapshot:
        """`reusable` are earlier views, by loop, that will do unless that loop has stalled, stopped or the like."""
        loops = tuple(self._loop_snapshot(loop, (reusable or {}).get(loop.id)) for loop in self._loops())
        lags = [loop.lag.overall.lag.max if loop.lag.overall.lag and loop.role == "main" else 0 for loop in loops]
        runs = (self._load.with_requests(run) for loop in loops for run in loop.runs)
        death, failures = self._last_death, self._agent_failures.view()
        living = {each.state.pid for each in self._processes.values() if not each.state.ended} | self._unreached.keys()
        return Snapshot(
            start=self._start,
            now=self._now,
            threshold=self._settings.threshold_ms,
            stuck=self._settings.stuck_ms,
            loops=loops,
            loops_omitted=self._loops_omitted,
            worst_lag=max([*lags, self._worst_forgotten or 0]) if lags else self._worst_forgotten,
            runs=tuple(sorted(runs, key=lambda run: run.start)),
            notices=tuple(self._notices),
            load=self._load.view(),
            failure=self._failure,
            agent_failures=(*failures, *self._unreached.values()),
            ended_pids=frozenset([*(loop.pid for loop in loops), *(each.pid for each in failures)]) - living,
            exits=tuple(sorted(self._exits.values(), key=_exit_rank)),
            recent_death=death.exit if death and self._now - death.at < _RECENT_DEATH_MS else None,
        )

    def totals(self) -> dict[str, Totals]:
        return {loop.id: loop.totals() for loop in self._loops()}

    def report(self, epoch: float) -> FullReport:
        """`epoch` is the Unix time, in milliseconds, at which the events' clock read 0."""
        whole_runs = {loop.id: loop.whole_run(self._now) for loop in self._loops()}
        return build_report(self.snapshot(), whole_runs, self._omitted, epoch)

    def _loop_snapshot(self, loop: LoopModel, old: LoopSnapshot | None) -> LoopSnapshot:
        return old if old and not loop.has_changed(old, self._now) else loop.snapshot(self._now)

    def _loops(self) -> Iterator[LoopModel]:
        return (loop for process in self._processes.values() for loop in process.loops.values())

    def _living(self, source: int) -> Process | None:
        process = self._processes.get(source)
        return process if process and not process.state.ended else None

    def _process(self, source: int, pid: int, language: str, at: float) -> Process:
        self._unreached.pop(pid, None)
        if source not in self._processes:
            state = ProcessState(source, pid, self._settings, Code(language, self._settings.app_roots), at, self._apps)
            self._processes[source] = Process(state, self._name_loop)
        return self._processes[source]

    def _hear(self, process: Process, event: events.Heard) -> None:
        process.hear(message := event.message, event.at)
        if isinstance(message, wire.Beats | wire.Sample) and not self._was_reset:
            self._start = min(self._start, message.since)  # an agent's history reaches back before we came
        elif isinstance(message, wire.Loop):
            self._forget_resting_loops()
        elif isinstance(message, wire.Unavailable):
            self._hear_unavailable(process.state.pid, message)

    def _hear_unavailable(self, pid: int, message: wire.Unavailable) -> None:
        is_detail, reason = message.feature in (*wire.FEATURES, wire.TIME), message.reason.rstrip(".")
        if is_detail and self._settings.detail == "off":  # another reader asked for it
            return
        if message.failed or message.feature == wire.AGENT:
            failure = Unmeasured(message.feature if is_detail else wire.AGENT, pid, reason, partial=True)
            if self._agent_failures.add(failure):
                self.news.publish(NoticeNews(*sentences([failure])))
        elif not is_detail:  # a feature of a later release
            self._add_notice(printable(f"Process {pid} gives no {message.feature}, because {reason}."))

    def _add_unreached(self, event: events.Unreached) -> None:
        """The note is kept past a reset and the end of its process, since that time was never measured."""
        is_watched = any(each.state.pid == event.pid and not each.state.ended for each in self._processes.values())
        if not is_watched and (event.pid in self._unreached or len(self._unreached) < _MAX_UNREACHED):
            self._unreached[event.pid] = Unmeasured(wire.AGENT, event.pid, event.reason)

    def _settle(self, now: float) -> int:
        return sum([self._publish(loop, loop.beats.settle(now)) for loop in self._loops()])

    def _publish(self, loop: LoopModel, judged: list[Stall]) -> int:
        for stall in judged:
            self.news.publish(StallNews(loop.process.pid, stall))
        return len(judged)

    def _end(self, process: Process, at: float) -> None:
        for loop in process.loops.values():
            self._publish(loop, loop.end(at))
        process.state.ended = True
        self._judge_exit(process)
        self._forget_resting_loops()

    def _hear_exit(self, event: events.Exited) -> None:
        """A process's parent and looptop's own watch may both tell of it, and only one of them may know how."""
        process = next((each for each in reversed(self._processes.values()) if each.state.pid == event.pid), None)
        if process and (process.state.exited is None or event.status is not None or event.signal):
            process.state.exited = event
            self._judge_exit(process)

    def _judge_exit(self, process: Process) -> None:
        state = process.state
        if state.exited and state.ended and process.loops:
            old, new = self._exits.get(state.source), judge_exit(state.exited, state)
            self._exits[state.source] = new
            if new.cause and not (old and old.cause):
                self._last_death = ExitNews(state.exited.at, new)
                self.news.publish(self._last_death)
            if len(self._exits) > _MAX_EXITS:
                del self._exits[max(self._exits, key=lambda source: _exit_rank(self._exits[source]))]

    def _add_notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices[text] = None
            self.news.publish(NoticeNews(text))
        if len(self._notices) > MAX_NOTICES:
            del self._notices[next(iter(self._notices))]

    def _name_loop(self, pid: int, thread_id: int) -> str:
        """A process that calls exec, or a new one with an old PID, must not be taken for the earlier one."""
        taken = {loop.id for loop in self._loops()}
        name, repeat = f"{pid}:{thread_id}", 1
        while name in taken:
            repeat += 1
            name = f"{pid}:{thread_id}#{repeat}"
        return name

    def _forget_resting_loops(self) -> None:
        """Keep the latest and the worst of the loops that do not run."""
        resting = [loop for loop in self._loops() if not loop.beats.running]
        if len(resting) > MAX_RESTING_LOOPS:
            older = sorted(resting, key=lambda loop: loop.last_active)[:-_KEEP_LATEST_RESTING]
            older.sort(key=lambda loop: (loop.max_lag, loop.lag.overall.max_lag))
            for loop in older[: len(resting) - MAX_RESTING_LOOPS]:
                self._publish(loop, loop.beats.settle(float("inf")))
                self._remember_lag(loop)
                self._loops_omitted += 1
                at = loop.last_active
                self._omitted = with_loop(self._omitted, loop.snapshot(at), loop.whole_run(at), self._start)
                self._processes[loop.process.source].forget(loop)
        self._processes = {source: p for source, p in self._processes.items() if p.loops or not p.state.ended}

    def _remember_lag(self, loop: LoopModel) -> None:
        self._worst_forgotten = max(self._worst_forgotten or 0, loop.max_lag)

    def _reset(self, at: float) -> None:
        self._settle(float("inf"))  # a reset must not hide a stall from --max-lag
        self._start, self._was_reset = at, True
        self._load.reset()
        self._apps.forget_recent()
        self._omitted, self._exits, self._last_death = Sum(), {}, None
        for process in self._processes.values():
            process.state.memory.reset(at)
        for loop in self._loops():
            self._remember_lag(loop)
            loop.reset(at)
