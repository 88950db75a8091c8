"""The keys that differ between a live run and a replay."""

from typing import NamedTuple


class Key(NamedTuple):
    name: str
    label: str
    action: str


class Controls(NamedTuple):
    keys: tuple[Key, ...]  # for the key bar
    help: tuple[tuple[str, str], ...]
    first: tuple[Key, ...] = ()  # before even a tab's own keys


_LIVE_HELP = (
    ("space", "Pause the picture. Collecting goes on."),
    ("v", "Save what has been seen as a recording, in the current folder."),
    ("r  t", "Reset the figures. Switch between the dark and the light theme."),
)


def live_controls(paused: bool) -> Controls:
    pause = Key("space", "Resume" if paused else "Pause", "app.pause")
    return Controls((pause, Key("r", "Reset", "app.reset"), Key("v", "Save", "app.save")), _LIVE_HELP)
