"""A table and its detail, together with the banner, the filter, the terminal's size and several loops."""

import re

import pytest

from looptop.ui.widgets.flame_graph import FlameGraph
from looptop.wire import messages as wire
from tests.support.shop import LOAD, SCORE, busy_shop
from tests.support.story import Story, ended
from tests.support.timed_shop import timed_shop
from tests.ui.conftest import showing

pytestmark = pytest.mark.slow


def detail(user):
    return user.text.partition("Detail")[2]


def after_a_long_stall():
    """The first row of Stalls is one that the banner no longer speaks of."""
    story = Story()
    story.steady(5)
    story.stall(900, (SCORE,))
    story.steady(11)
    return story


@pytest.mark.parametrize("keys", [(), ("2", "slash", "x", "enter", "1")], ids=["unfiltered", "filtered"])
async def test_enter_opens_the_banners_stall(keys):
    story = after_a_long_stall()
    story.stall(200, (LOAD,))
    async with showing(story) as user:
        await user.press(*keys, "enter")
        await user.until(lambda: "cart.py:40" in detail(user))


async def test_enter_opens_the_banners_stall_when_it_has_no_line():
    story = after_a_long_stall()
    story.beat((210, 0))
    story.steady(1)
    async with showing(story) as user:
        await user.sees("200 ms stall")
        await user.press("enter")
        await user.until(lambda: "200 ms" in detail(user))


async def test_an_open_row_stays_open_when_another_comes_first():
    story = after_a_long_stall()
    async with showing(story) as user:
        await user.press("2")
        await user.sees("rank.py:12")
        await user.press("enter")
        story.stall(2000, (LOAD,))
        story.steady(1)
        await user.sees("2 stalls")
        await user.press("space")
        assert "rank.py:12" in detail(user)


async def test_a_detail_that_fills_a_tiny_terminal_stays_live():
    story = Story()
    story.requests(ended("GET /cart", [12] * 5))
    async with showing(story, (80, 15)) as user:
        await user.press("4")
        await user.sees("GET /cart")
        await user.press("enter")
        await user.sees("5 requests")
        story.requests(ended("GET /cart", [12] * 2))
        await user.sees("7 requests")


async def test_the_detail_is_drawn_with_its_row():
    story = Story()
    story.requests(ended("GET /cart", [12]))
    story.steady(0.9)
    async with showing(story) as user:
        await user.press("4")
        await user.sees("1 request")
        story.steady(0.2)  # the table's turn to be drawn comes at each whole second
        story.say(wire.Routes(story.tid, story.now - 1100, story.now, (ended("GET /cart", failed=[12]),)))
        await user.sees("50%")
        await user.sees("1 ok, 1 failed")


async def test_the_detail_names_the_span_even_if_both_have_the_same_figures():
    story = Story()
    story.requests(ended("GET /cart", [12]))
    async with showing(story) as user:
        await user.press("4")
        await user.sees("GET /cart · 10 s")
        await user.press("h")
        await user.sees("GET /cart · whole run")


async def test_the_detail_follows_a_resize_while_the_clock_stands_still():
    async with showing(timed_shop(), (160, 45)) as user:
        await user.press("4")
        await user.sees("slowest 5%")
        await user.pilot.resize_terminal(70, 45)
        await user.until(lambda: re.search(r"await .* 300 ms", detail(user)))


async def test_the_flame_graph_keeps_the_keys_after_a_slash():
    async with showing(busy_shop()) as user:
        await user.press("3", "f", "slash", "enter")
        assert isinstance(user.app.focused, FlameGraph)


@pytest.mark.parametrize(
    ("tab", "unchanged"), [("3", r"100% █+ *100%"), ("4", r"12 ms +12 ms +12 ms")], ids=["Top", "Routes"]
)
async def test_before_is_of_the_loop_that_is_shown(tab, unchanged):
    first = Story()
    second = Story(first.model, source=2, pid=43)
    for story, line, ms in ((first, LOAD, 12), (second, SCORE, 80)):
        story.requests(ended("GET /cart", [ms] * 5))
        story.profile(((line,), 300))
    async with showing(first) as user:
        await user.press(tab, "a", "B")
        await user.sees("· pid 42", " was ")
        assert re.search(unchanged, user.text), user.text
