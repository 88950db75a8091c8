"""What a run showed, in words that are built from its figures."""

from looptop.formatting import duration
from looptop.model.lab.view import Run
from looptop.model.lag.health import SLOW_P99_MS
from looptop.model.snapshot import Snapshot
from looptop.model.stalls.view import Stall

_ALIKE = 1.5


def stalls_during(run: Run, snapshot: Snapshot) -> list[Stall]:
    """Longest first."""
    stalls = (stall for loop in snapshot.loops if loop.id == run.loop_id for stall in loop.stalls.kept)
    inside = (stall for stall in stalls if run.start <= stall.start + stall.duration / 2 <= run.start + run.total)
    return sorted(inside, key=lambda stall: -stall.duration)


def compare_runs(problem: Run, fix: Run, threshold_ms: float) -> str | None:
    """The second run against the first, or None where they cannot be compared."""
    before, after = problem.figures.lag, fix.figures.lag
    if not (problem.ended and fix.ended and before and after and problem.total > 0) or problem.error or fix.error:
        return None
    time = _fraction(fix.total / problem.total)
    work = "the same work" if problem.result == fix.result else "a different result"
    if max(before.max, after.max) < threshold_ms:
        lag = "and neither stalls the loop"
    elif 1 / _ALIKE < (ratio := max(after.max, 0.1) / max(before.max, 0.1)) < _ALIKE:
        lag = "with about as much lag"
    else:
        lag = f"with {_fraction(ratio)} the lag"
    sentence = f"{fix.scenario} against {problem.scenario}: {work} in {time} the time, {lag}."
    if problem.requests and fix.requests and max(problem.requests.p99, fix.requests.p99) >= SLOW_P99_MS:
        sentence += f" Request p99: {duration(problem.requests.p99)} → {duration(fix.requests.p99)}."
    return sentence


def _fraction(ratio: float) -> str:
    if 0 < ratio < 0.2:
        return f"1/{1 / ratio:,.0f} of"
    return f"{ratio:.2f}×" if ratio < 10 else f"{ratio:,.0f}×"
