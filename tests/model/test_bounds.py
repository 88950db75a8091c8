"""Memory stays bounded, and counts stay exact."""

import gc
import sys
from types import FunctionType, ModuleType

from pytest import approx  # noqa: PT013

from looptop.model.model import MAX_RESTING_LOOPS
from looptop.model.stalls.log import KEEP_LATEST, KEEP_LONGEST
from tests.support.story import Story, frame


def size_of(root):
    seen, todo, total = set(), [root], 0
    while todo:
        item = todo.pop()
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            total += sys.getsizeof(item)
            todo += gc.get_referents(item)
    return total


def storm(story, lines):
    for line in lines:
        story.sample(55, (frame(line=line),))
        story.beat((70, 0))
    story.steady(0.1)


def test_a_storm_of_stalls_at_ever_new_lines():
    story = Story()
    story.stall(900)
    storm(story, range(100, 2100))
    early = size_of(story.model)
    storm(story, range(2100, 8100))
    loop = story.loop
    assert loop.stalls.count == sum(total.count for total in loop.stalls.sites) == 8001
    assert loop.stalls.blocked == approx(900 + 8000 * 60)
    assert len(loop.stalls.kept) <= KEEP_LATEST + KEEP_LONGEST
    assert (loop.stalls.kept[0].duration, loop.stalls.kept[-1].site.line) == (900, 8099)
    assert size_of(story.model) < early * 1.5


def test_an_endless_stall_keeps_its_shares():
    story, sizes = Story(), []
    for lag in range(50, 400_000, 50):
        story.sample(lag, (frame(line=1 if lag < 100_000 else 2),))
        story.silence(20, run_delay=0.2)
        if lag % 100_000 == 0:
            sizes.append(size_of(story.model))
    split = {place.line: ms for place, ms in story.loop.stalls.current.split}
    assert split == approx({2: 300_000, 1: 100_000}, rel=0.05)
    assert sizes[-1] < sizes[0] * 2


def test_a_profiles_stacks_share_their_frames():
    story, depth = Story(), 40
    for line in range(100):
        callers = (frame(f"/srv/app/layer_{level}.py", 1, f"call_{level}") for level in range(depth))
        story.profile(((frame(line=line), *callers), 10))
    profile = story.loop.profile.overall
    assert len(profile.times) == 100
    assert len({id(each) for path in profile.times for each in path.stack}) == 100 + depth


def test_of_many_short_processes_the_worst_are_kept():
    first = Story()
    first.stall(700)
    first.disconnect()
    for source in range(2, 400):
        brief = Story(first.model, source, pid=source + 100, now=first.now + source * 100)
        brief.steady(0.05)
        brief.disconnect()
    snapshot = first.model.snapshot()
    assert len(snapshot.loops) == MAX_RESTING_LOOPS == 399 - snapshot.loops_omitted
    assert first.loop.stalls.count == 1
