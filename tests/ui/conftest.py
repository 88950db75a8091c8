import asyncio
import os
import sys
import time
from contextlib import asynccontextmanager

import pytest

from looptop.control.command import Command
from looptop.control.environment import with_agent
from looptop.control.output_file import OutputFile
from looptop.lab.demo import Demo
from looptop.model.events import Reset
from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.target import Target
from looptop.ui.app import Dashboard
from looptop.ui.show import dashboard_for
from looptop_agent.settings import AgentSettings
from tests.support.processes import write_program


class User:
    """Somebody at a real dashboard that watches a real process."""

    def __init__(self, pilot, target):
        self.pilot, self.app, self.target, self.press = pilot, pilot.app, target, pilot.press

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition, timeout=15):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"waited in vain on:\n{self.text}"
            await asyncio.sleep(0.05)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def click(self, text):
        await self.sees(text)
        y, line = next((y, line) for y, line in enumerate(self.text.split("\n")) if text in line)
        await self.pilot.click(offset=(line.index(text), y))


@pytest.fixture
def dashboard(tmp_path):
    """Opens on the demo, or on the program whose source is given."""

    @asynccontextmanager
    async def open_dashboard(source=None, size=(120, 40), tour=False, **demo):
        with Monitor(Settings()) as monitor:
            output = OutputFile(keep=False)
            if source is None:
                target = Demo(monitor, **{"runtime": "asyncio"} | demo)
                target.opens_with_tour = tour
            else:
                environment = with_agent(AgentSettings(str(monitor.listen()), os.getpid()))
                command = [sys.executable, "-u", str(write_program(tmp_path, source))]
                target = Command(command, environment, stdout=output.fd, stderr=output.fd)
                target.output = output
            try:
                async with dashboard_for(monitor, target).run_test(size=size, notifications=True) as pilot:
                    yield User(pilot, target)
            finally:
                target.stop(1)
                output.close()

    return open_dashboard


class StoryFeed:
    """A feed of made-up events."""

    def __init__(self, model):
        self.snapshot, self.has_stall = model.snapshot, model.has_stall
        self.reset = lambda: model.apply(Reset(model.now))

    def ask_for_detail(self, wanted):
        self.detail_wanted = wanted


class Running(Target):
    label = "shop"

    def ending(self):
        return None


@asynccontextmanager
async def showing(story, size=(120, 40)):
    feed = StoryFeed(story.model)
    async with Dashboard(feed, Running()).run_test(size=size, notifications=True) as pilot:
        user = User(pilot, None)
        user.feed = feed
        yield user
