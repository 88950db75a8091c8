"""Which unanswered requests are stuck, and which of those are withdrawn because they ended well after all.

A census names no request. One is known by its route and by when it began to stand, and its ending by its length.
"""

from collections.abc import Container
from dataclasses import dataclass

from looptop.model.routes.endings import Endings, EndingsLog
from looptop.model.waits.view import Standing, WaitKey

_PATIENCE_FACTOR = 2  # of the route's longest ok latency
_REGARDLESS_FACTOR = 6  # of its patience. A request that stands this long is stuck even if others get past it.
_SAME_MOMENT_MS = 400  # a census takes a while, so its times are only this exact
_ROUNDING = 1.06  # the lengths of requests have two digits
_CENSUS_GAP_MS = 2000
_MAX_OPEN = 200


@dataclass
class _Case:
    """A request that was found stuck, and whose ending has not been seen."""

    key: WaitKey
    route: str | None
    since: float
    stood: float
    was_followed: bool  # if not, its agent may never tell of its ending
    is_standing: bool = True
    has_begun_answer: bool = False  # while it stood there, as a stream of keep-alive pings does
    ok_at: float | None = None  # when a request as old as this one ended ok

    def could_be(self, endings: Endings, length: float) -> bool:
        """Whether a request of this length may be this one. If its own ending may go unreported, any as long counts."""
        is_told = self.was_followed and not endings.estimated
        at_least = max(self.stood, endings.since - self.since) if is_told else self.stood
        return self.route in (None, endings.route) and length * _ROUNDING >= at_least > 0

    def was_left_standing(self, endings: Endings) -> bool:
        """Its client left during an answer while it still stood there. That counts as ok, but it never got further."""
        left_after = endings.longest_ok if endings.longest_ok > endings.longest_latency else 0
        stood_to_the_end = left_after <= (self.stood + _CENSUS_GAP_MS) * _ROUNDING
        return self.has_begun_answer and stood_to_the_end and self.could_be(endings, left_after)


class StuckRequests:
    """Where a method returns keys, they are those of the groups whose `stuck` finding is withdrawn."""

    def __init__(self, stuck_ms: float, own: EndingsLog, app: EndingsLog) -> None:
        self._stuck_ms, self._own, self._app = stuck_ms, own, app
        self._cases: list[_Case] = []
        self._upheld: dict[WaitKey, None] = {}  # a stuck request there did not end ok
        self._moved_from: set[WaitKey] = set()

    def reset(self) -> None:
        self._cases, self._upheld = [], {}

    def begin_census(self) -> None:
        for case in self._cases:
            case.is_standing = False

    def is_stuck(self, key: WaitKey, standing: Standing, at: float) -> bool:
        """A request that was found stuck stays so for as long as it stands there."""
        since = at - standing.stood
        if case := self._find_case(key, standing.route, since):
            if case.key != key:
                self._moved_from.add(case.key)
            case.key, case.stood, case.is_standing = key, standing.stood, True
            if case.ok_at is not None and at > case.ok_at + _SAME_MOMENT_MS:
                case.ok_at = None  # that was another request
            return True
        if not self._has_outlasted_patience(standing, at):
            return False
        self._cases.append(_Case(key, standing.route, since, standing.stood, not standing.at_least))
        if len(self._cases) > _MAX_OPEN:
            self._uphold(self._cases[0])
        return True

    def is_stuck_behind_answer(self, key: WaitKey, routes: Container[str], longest: float, at: float) -> bool:
        """Whether the oldest wait of a group is that of a stuck request, whose answer has begun since."""
        for case in self._cases:
            is_oldest = case.key == key and case.route in routes and abs(at - longest - case.since) < _SAME_MOMENT_MS
            if is_oldest and case.was_followed and not case.is_standing:
                case.stood, case.is_standing, case.has_begun_answer = longest, True, True
                return True
        return False

    def end_census(self) -> tuple[set[WaitKey], set[WaitKey]]:
        """Returns the keys that are withdrawn, and those with no line whose request has been given one."""
        moved, self._moved_from = self._moved_from, set()
        withdrawn = self._withdraw()
        return withdrawn, moved - {case.key for case in self._cases}

    def add_endings(self, endings: Endings) -> set[WaitKey]:
        for case in self._cases.copy():
            if case.ok_at is None and (
                case.could_be(endings, endings.longest_not_ok) or case.was_left_standing(endings)
            ):
                self._uphold(case)
            elif case.could_be(endings, endings.longest_ok):
                case.ok_at = endings.at
        return self._withdraw()

    def _find_case(self, key: WaitKey, route: str | None, since: float) -> _Case | None:
        """In Node.js a request's line is found only after a while, so one that had none may have another key now."""
        for case in self._cases:
            has_same_line = case.key == key or (case.key[0] == key[0] == "request" and case.key[2] is None)
            if has_same_line and case.route == route and abs(case.since - since) < _SAME_MOMENT_MS:
                return case
        return None

    def _has_outlasted_patience(self, standing: Standing, at: float) -> bool:
        patience = max(self._stuck_ms, _PATIENCE_FACTOR * self._app.longest_latency(standing.route))
        none_passed_for = float("inf") if standing.passed is None else standing.passed
        if not standing.watched:  # so any request of its route that ended ok may have come this way
            none_passed_for = min(none_passed_for, at - self._own.last_ok_at(standing.route))
        return min(standing.stood, none_passed_for) >= patience or standing.stood >= _REGARDLESS_FACTOR * patience

    def _uphold(self, case: _Case) -> None:
        self._cases.remove(case)
        self._upheld[case.key] = None
        if len(self._upheld) > _MAX_OPEN:
            del self._upheld[next(iter(self._upheld))]

    def _withdraw(self) -> set[WaitKey]:
        """An ok ending may be that of a similar request, so it counts only once a census no longer shows this one."""
        ended = [case for case in self._cases if case.ok_at is not None and not case.is_standing]
        self._cases = [case for case in self._cases if case not in ended]
        return {case.key for case in ended} - {case.key for case in self._cases} - self._upheld.keys()
