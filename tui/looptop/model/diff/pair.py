"""Two runs, and how an amount in one is weighed against that in the other."""

from collections.abc import Iterator

from looptop.model.diff.identity import match_names
from looptop.model.diff.run import Run
from looptop.model.diff.view import Change

# A shared machine runs the same code up to about twice as fast at one time as at another.
NOISE_FACTOR = 2.0

_FEWEST_REQUESTS = 5  # fewer say nothing of the load
_SATURATED_ELU = 0.8


class Pair:
    def __init__(self, before: Run, after: Run) -> None:
        self.before, self.after = self.runs = before, after
        self.names = match_names(before, after)
        self.threshold = max(before.threshold_ms, after.threshold_ms)
        self.seconds = before.seconds, after.seconds
        self._are_saturated = min(before.elu or 0, after.elu or 0) >= _SATURATED_ELU
        first, second = before.requests or 0, after.requests or 0
        self.requests = (first, second) if min(first, second) >= _FEWEST_REQUESTS else None

    def growths(self) -> Iterator[float]:
        """How much more the later run would have of a thing, with no change to the code.

        The thing may come with time or with requests, so there is one answer for each.
        """
        yield self.seconds[1] / self.seconds[0]
        if self.requests:
            yield self.requests[1] / self.requests[0]

    def busy_change(self, before_ms: float, after_ms: float) -> Change:
        growths = list(self.growths())
        if self._are_saturated:
            growths = growths[-1:]  # a full loop stays full, and a change shows only in how much it serves
        return agreed(*(direction(before_ms * growth, after_ms, NOISE_FACTOR) for growth in growths))


def direction(before: float, after: float, factor: float) -> Change:
    """Of a cost."""
    if after > before * factor:
        return Change.WORSE
    return Change.BETTER if before > after * factor else Change.SAME


def agreed(*changes: Change) -> Change:
    return changes[0] if len(set(changes)) == 1 else Change.SAME
