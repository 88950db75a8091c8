"""A table and its detail, together with the banner, the filter, the terminal's size and several loops."""

import pytest

from tests.support.shop import LOAD, SCORE
from tests.support.story import Story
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
