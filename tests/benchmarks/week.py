"""The model, fed a made-up week: a stall each minute at ever new lines, and a new short process every ten.

Among the other benchmarks, it stops after seven hours of the week.
"""

import sys
import time

from looptop.model import events
from looptop.wire import messages as wire
from tests.model.test_bounds import size_of
from tests.support.story import Story, frame

BEATS = ((10.25, 8.0),) * 975  # ten seconds


def live_a_minute(story, minute):
    for _ in range(6):
        story.beat(*BEATS)
        story.say(wire.Counters(story.tid, story.now, tasks=minute % 500))
        story.model.apply(events.ProcessReading(story.source, story.now, 0.2, 10**8 + minute, 4, minute % 50))
    story.sample(55, (frame(line=minute + 1),))
    story.beat((70 + minute % 40, 0))
    if minute % 10 == 0:
        brief = Story(story.model, source=minute + 2, pid=minute + 100, now=story.now)
        brief.steady(0.05)
        brief.disconnect()


def main():
    story, minutes = Story(), 24 * 60 if "week" in sys.argv else 60
    for part in range(7):
        began = time.process_time()
        for minute in range(part * minutes, (part + 1) * minutes):
            live_a_minute(story, minute)
        story.steady(0.1)
        used = time.process_time() - began
        print(
            f"to hour {(part + 1) * minutes // 60:3}: {size_of(story.model) / 2**20:5.2f} MB, "
            f"{used / minutes * 1000:4.1f} ms of CPU for each minute, {story.loop.stalls.count} stalls",
            flush=True,
        )
