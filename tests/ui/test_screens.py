"""The dashboard over made-up events."""

import pytest

from looptop.model.events import Notice
from looptop.ui.widgets.lag_gauge import LagGauge
from tests.support.story import Story, frame
from tests.ui.conftest import showing

SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=str)


@SIZES
async def test_a_stall_reaches_the_banner_and_then_the_stalls_tab(size):
    story = Story()
    story.steady(2)
    async with showing(story, size) as user:
        await user.sees("● OK", "♥", "q Quit", "space Pause")
        story.sample(700, cpu_share=1)
        await user.sees("BLOCKED 700 ms", "cpu  views.py:10 in handler")
        story.end_stall(800, cpu_share=1)
        await user.press("2")
        await user.sees("DEGRADED", "Sites by blocked time", "800 ms of CPU", "/ Filter")


async def test_the_lag_gauge_keeps_up_with_the_banner_during_a_stall():
    story = Story()
    story.steady(2)
    async with showing(story) as user:
        gauge = user.app.query_one(LagGauge)
        for ms in (600, 700, 800, 900):
            story.sample(ms, cpu_share=1)
            await user.sees(f"BLOCKED {ms} ms")
            assert gauge.drawn == gauge.draw(user.app.view, *gauge.size)


async def test_sorting_grouping_and_filtering():
    story = Story()
    story.stall(900, (frame(function="long"),))
    for _ in range(3):
        story.stall(100, (frame(line=20, function="often"),))
    async with showing(story) as user:

        def listed():
            return user.text.partition(" by ")[2].partition("Detail")[0]

        await user.press("2")
        await user.until(lambda: 0 < listed().find("long") < listed().find("often"))
        await user.press("o")
        await user.until(lambda: 0 < listed().find("often") < listed().find("long"))
        await user.press("g", "slash", *"OFTEN", "enter")
        await user.until(lambda: (listed().count("in often"), listed().count("in long")) == (3, 0))


async def test_a_key_in_the_bar_can_be_clicked():
    story = Story()
    story.steady(1)
    async with showing(story) as user:
        await user.click("Pause")
        await user.sees("PAUSED", "Resume")


async def test_a_late_notice_is_still_shown():
    story = Story()
    async with showing(story) as user:
        for number in range(60):
            story.model.apply(Notice(f"Notice {number}."))
        await user.until(lambda: len(user.app._notifications) > 20)
        user.app.clear_notifications()
        story.model.apply(Notice("Recording stopped."))
        await user.sees("Recording stopped.")
