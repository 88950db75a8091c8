from looptop.model.events import Requests, Reset
from looptop.model.lab.comparison import compare_runs
from looptop.wire.messages import RunEnded, RunStarted
from tests.support.story import Story


def play(story, name, work, result="1"):
    start = story.now
    story.say(RunStarted(story.tid, start, name))
    work()
    story.say(RunEnded(story.tid, start, story.now, name, result))
    story.steady(0.1)
    return story.model.snapshot().runs[-1]


def test_a_run_gets_the_requests_that_were_due_in_it_once_they_are_all_in():
    story = Story()
    run = play(story, "blocking", lambda: story.steady(1))
    due = [run.start + 10 * n for n in range(-5, 100)]
    story.model.apply(Requests(story.now, 100, tuple((at, 1) for at in due[:-2]), waiting=2, longest_wait=120))
    assert story.model.snapshot().runs[0].requests is None
    story.model.apply(Requests(story.now + 100, 100, ((due[-2], 70),), failed=((due[-1], 90),)))
    snapshot = story.model.snapshot()
    figures = snapshot.runs[0].requests
    assert (figures.count, figures.errors, figures.p50, figures.p99, figures.max) == (100, 1, 1, 70, 90)
    assert (snapshot.load.recent.count, snapshot.load.answered_per_s) == (105, 10)
    story.model.apply(Requests(story.now + 11_000, 100, ((story.now + 10_990, 2),)))
    assert story.model.snapshot().load.recent.count == 1
    assert story.model.snapshot().runs[0].requests == figures
    story.model.apply(Reset(story.now + 11_000))
    assert story.model.snapshot().load.recent is None
    story.model.apply(Requests(story.now + 11_100, 0))
    assert story.model.snapshot().load is None


def test_the_verdict_is_built_from_the_figures():
    story = Story()
    blocking = play(story, "blocking", lambda: story.beat((1210, 0)))
    chunked = play(story, "chunked", lambda: story.steady(1.26, lag=10))
    other = play(story, "other", lambda: story.steady(0.126, lag=11), result="2")
    said = "chunked against blocking: the same work in 1.04× the time, with 1/120 of the lag."
    assert compare_runs(blocking, chunked, 50) == said
    assert compare_runs(chunked, other, 50).endswith(
        "a different result in 1/10 of the time, and neither stalls the loop."
    )
