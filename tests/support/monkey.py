"""Random keys, clicks and resizes for a dashboard in this process. They come in bursts, which is where races are."""

import asyncio
import random

from textual import events
from textual.geometry import Size

KEYS = [
    *"12345678 2345 bcwsalL+-eo[]<>.rRtzhnpgjkfyBvq/?é".replace(" ", ""),
    *("space", "enter", "enter", "escape", "escape", "tab", "shift+tab", "backspace", "ctrl+p", "ctrl+c", "f1"),
    *("up", "down", "down", "left", "right", "shift+left", "shift+right", "pageup", "pagedown", "home", "end"),
]
SIZES = [(80, 24), (80, 24), (120, 40), (160, 45), (109, 33), (110, 34), (200, 60), (40, 12), (20, 6), (3, 2), (1, 1)]


def post_mouse(app, kind, x, y):
    app.post_message(kind(None, x, y, 0, 0, 1, False, False, False, screen_x=x, screen_y=y))


def post_clicks(app, x, y, times):
    for _ in range(times):
        post_mouse(app, events.MouseDown, x, y)
        post_mouse(app, events.MouseUp, x, y)


def post_resize(app, width, height):
    app.post_message(events.Resize(Size(width, height), Size(width, height)))


async def play(app, seed, bursts):
    """It cannot quit. An error in the app is raised as its `run_test` ends."""
    chance, app.exit = random.Random(seed), lambda *_, **__: None
    for _ in range(bursts):
        for _ in range(chance.choice((1, 1, 2, 4))):
            _act(app, chance)
        await asyncio.sleep(chance.choice((0, 0.01, 0.03)))
        if app.return_code:
            return
    post_resize(app, 120, 40)


def _act(app, chance):
    width, height = app.size
    x, y = chance.randrange(width), chance.choice((0, height - 1, *(chance.randrange(height) for _ in range(4))))
    match chance.choices(("key", "click", "drag", "scroll", "resize"), (10, 5, 1, 1, 2))[0]:
        case "key":
            key = chance.choice(KEYS)
            for _ in range(chance.choice((1, 1, 1, 2))):
                app.simulate_key(key if len(key) > 1 or key.isalnum() else _NAMES[key])
        case "click":
            post_clicks(app, x, y, chance.choice((1, 1, 2, 3)))
        case "drag":
            post_mouse(app, events.MouseDown, x, y)
            for kind in (events.MouseMove, events.MouseUp):
                post_mouse(app, kind, chance.randrange(width), chance.randrange(height))
        case "scroll":
            post_mouse(app, chance.choice((events.MouseScrollUp, events.MouseScrollDown)), x, y)
        case "resize":
            post_resize(app, *chance.choice([*SIZES, (chance.randint(1, 170), chance.randint(1, 55))]))


_NAMES = {
    "+": "plus",
    "-": "minus",
    "[": "left_square_bracket",
    "]": "right_square_bracket",
    "<": "less_than_sign",
    ">": "greater_than_sign",
    ".": "full_stop",
    "/": "slash",
    "?": "question_mark",
}
