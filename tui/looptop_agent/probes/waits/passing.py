"""Whether other requests get past a line at which one has waited for long.

A census misses most of the requests that wait there only briefly. So between censuses there are "glances": quick passes
that only note which requests are at such a line.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from looptop_agent.app_errors import tolerating
from looptop_agent.probes.waits.register import Register, line_key
from looptop_agent.probes.waits.wait import Place, full_chain
from looptop_agent.request import OK, Request

# Glances begin once a request has waited at a line for this share of `--stuck`, and no other has got past.
_SUSPECT_SHARE = 0.25
# Glances end after this many times `--stuck`, so that a request which hangs for good stops costing CPU.
_HOPELESS_SHARE = 12
_KNOWN_TASKS_A_STEP = 32
# With fewer glances, and fewer sightings of other requests, those that pass may well have been missed.
_ENOUGH_GLANCES_A_SECOND, _ENOUGH_SIGHTINGS = 20, 50


class _Passes(set[Place]):
    """The lines at which one request was seen. It is called as that ends, and marks them as passed if it ended ok."""

    def __call__(self, ended: Request) -> None:
        if ended.outcome == OK:
            for place in self:
                place.passed_at = ended.ended
        self.clear()


def note_at(place: Place, request: Request) -> None:
    if request.tracker is not None:
        if not isinstance(request.on_end, _Passes):
            request.on_end = _Passes()
        request.on_end.add(place)


class Passing:
    def __init__(self) -> None:
        self._suspects: dict[object, Place] = {}  # by line
        self._glancing_since: float | None = None
        self._glances = self._sightings = 0

    @property
    def wants_glances(self) -> bool:
        return self._glancing_since is not None

    def is_watched(self, place: Place, at: float) -> bool:
        if self._glancing_since is None or self._suspects.get(place.line) is not place:
            return False
        enough = (at - self._glancing_since) / 1000 * _ENOUGH_GLANCES_A_SECOND
        return self._glances >= enough > 0 or self._sightings >= _ENOUGH_SIGHTINGS

    def follow(self, standing: dict[Place, float], at: float, stuck_ms: float) -> None:
        """After a census. `standing` gives since when an unanswered request has stood at each place."""
        self._suspects = {
            place.line: place
            for place, since in standing.items()
            if stuck_ms * _SUSPECT_SHARE < at - max(since, place.passed_at or 0) < stuck_ms * _HOPELESS_SHARE
        }
        if not self._suspects:
            self._glancing_since, self._glances, self._sightings = None, 0, 0
        elif self._glancing_since is None:
            self._glancing_since = at

    def glance(self, register: Register) -> Iterator[None]:
        for index, reference in enumerate(chain.from_iterable(register.tasks.pending())):
            is_new = False
            with tolerating:  # it has ended, or is no ordinary task
                wait, waiter = register.get(reference), register.tasks.waiter(reference())
                if is_new := waiter is not None and (wait is None or wait() is not waiter):
                    self._look_at(register, reference())
            waiter = None  # the app's objects are not held between slices
            if is_new or not index % _KNOWN_TASKS_A_STEP:
                yield
        self._glances += 1

    def _look_at(self, register: Register, task: Any) -> None:
        if (request := register.tasks.request(task)) is not None and request.tracker is not None:
            self._sightings += 1
            if place := self._suspects.get(line_key(*full_chain(register.tasks, task))):
                note_at(place, request)
