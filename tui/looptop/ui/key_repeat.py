"""Tells a key that is held down from one that is pressed again."""

_REPEAT_S = 0.7  # longer than a keyboard's delay before it repeats


class KeyRepeat:
    def __init__(self) -> None:
        self._last_press: tuple[str, float] = ("", 0.0)

    def is_held_down(self, name: str, at_s: float) -> bool:
        (previous, then_s), self._last_press = self._last_press, (name, at_s)
        return name == previous and at_s - then_s < _REPEAT_S
