"""Decides whether a key press starts a run."""

from looptop.model.snapshot import Snapshot

_REPEAT_S = 0.7  # longer than a keyboard's delay before it repeats
_ANSWER_S = 5


class Trigger:
    def __init__(self) -> None:
        self._last_press: tuple[str, float] = ("", 0.0)
        self._asked: tuple[str, float] | None = None

    def is_held_down(self, name: str, at_s: float) -> bool:
        (previous, then_s), self._last_press = self._last_press, (name, at_s)
        return name == previous and at_s - then_s < _REPEAT_S

    def ask(self, name: str, snapshot: Snapshot) -> None:
        self._asked = name, snapshot.now

    def starting(self, snapshot: Snapshot) -> str | None:
        """The scenario that was asked for and has not been heard of yet."""
        if self._asked:
            began = any(run.start >= self._asked[1] for run in snapshot.runs[-1:])
            if began or snapshot.now - self._asked[1] > _ANSWER_S * 1000:
                self._asked = None
        return self._asked[0] if self._asked else None

    def busy_with(self, snapshot: Snapshot) -> str | None:
        return self.starting(snapshot) or next((run.scenario for run in snapshot.runs if not run.ended), None)
