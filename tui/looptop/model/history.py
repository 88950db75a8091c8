"""A loop's whole run on one time axis. The longer it runs, the wider each step gets, so memory is bounded."""

from msgspec import Struct

from looptop.model.tally import Beat

MAX_POINTS = 600

_FIRST_STEP_MS = 125


class Point(Struct, frozen=True):
    """One step. Lag and the levels are the highest that it saw."""

    at: float  # its start
    lag: float | None
    elu: float | None
    levels: dict[str, float]


class History(Struct, frozen=True):
    step: float
    points: tuple[Point, ...]  # in order of time, without the steps in which nothing was seen


class _Step:
    __slots__ = ("busy", "lag", "levels", "measured")

    def __init__(self) -> None:
        self.lag = -1.0
        self.busy = self.measured = 0.0
        self.levels: dict[str, float] = {}

    def absorb(self, other: "_Step") -> None:
        self.lag = max(self.lag, other.lag)
        self.busy += other.busy
        self.measured += other.measured
        for name, value in other.levels.items():
            self.levels[name] = max(value, self.levels.get(name, value))


class HistoryBuilder:
    def __init__(self) -> None:
        self._step_ms: float = _FIRST_STEP_MS
        self._steps: dict[int, _Step] = {}

    def add(self, beat: Beat) -> None:
        """A late beat rises through the steps that it spans."""
        while beat.gap > MAX_POINTS * self._step_ms:
            self._widen()
        width, since = self._step_ms, beat.at - beat.gap
        for number in range(int(since // width), int(beat.at // width) + 1):
            step = self._steps.get(number) or self._steps.setdefault(number, _Step())
            ended = min((number + 1) * width, beat.at)
            lag = beat.lag if beat.gaps else max(beat.lag - (beat.at - ended), 0)
            if lag > step.lag:
                step.lag = lag
            if beat.busy is not None and (inside := ended - max(number * width, since)) > 0:
                step.busy += beat.busy * inside / beat.gap
                step.measured += inside
        while len(self._steps) > MAX_POINTS:
            self._widen()

    def add_levels(self, at: float, **levels: float | None) -> None:
        number = int(at // self._step_ms)
        known = (self._steps.get(number) or self._steps.setdefault(number, _Step())).levels
        for name, value in levels.items():
            if value is not None and value >= known.get(name, 0):
                known[name] = value
        while len(self._steps) > MAX_POINTS:
            self._widen()

    def view(self, overdue: Beat | None) -> History:
        whole = HistoryBuilder()
        whole._step_ms, whole._steps = self._step_ms, _joined(self._steps, 1)
        if overdue:
            whole.add(overdue)
        points = (
            Point(
                number * whole._step_ms,
                step.lag if step.lag >= 0 else None,
                min(step.busy / step.measured, 1) if step.measured else None,
                step.levels,
            )
            for number, step in sorted(whole._steps.items())
        )
        return History(whole._step_ms, tuple(points))

    def _widen(self) -> None:
        self._step_ms, self._steps = self._step_ms * 2, _joined(self._steps, 2)


def _joined(steps: dict[int, _Step], together: int) -> dict[int, _Step]:
    joined: dict[int, _Step] = {}
    for number, step in steps.items():
        joined.setdefault(number // together, _Step()).absorb(step)
    return joined
