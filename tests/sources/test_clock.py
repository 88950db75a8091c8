from msgspec import Struct

from looptop.sources.clock import AgentClock
from looptop.wire import messages as wire


def read(clock, at, *messages):
    clock.follow(messages, at)
    return [clock.convert(message) for message in messages]


def test_times_move_at_any_depth():
    class Inner(Struct):
        since: float | None
        age: float

    class Outer(Struct):
        at: float
        parts: tuple[Inner, ...]

    assert AgentClock(100).convert(Outer(1, (Inner(2, 3), Inner(None, 3)))) == Outer(
        101, (Inner(102, 3), Inner(None, 3))
    )


def test_a_clock_that_leaps_ahead_makes_no_long_gap():
    clock = AgentClock(0)
    read(clock, 1000, wire.Beats(1, 900, ((100, 90),)))
    sample, beats = read(clock, 1100, wire.Sample(1, 1010, 601_090), wire.Beats(1, 1000, ((10, 9), (600_090, 600_080))))
    assert (sample.since, sample.at) == (1010, 1090)
    assert (beats.since, beats.beats) == (1000, ((10, 9), (90, 90)))
    assert read(clock, 1200, wire.Beats(1, 601_100, ((100, 90),))) == [wire.Beats(1, 1100, ((100, 90),))]


def test_a_clock_that_stays_behind_is_followed_but_a_backlog_is_not():
    clock = AgentClock(0)
    for since in range(0, 60_000, 100):
        assert read(clock, 60_000 + since / 1000, wire.Beats(1, since, ((100, 90),)))[0].since == since
    for since in range(60_000, 70_000, 100):
        (last,) = read(clock, since + 100 + 30_000, wire.Beats(1, since, ((100, 90),)))
    assert last.since == since + 30_000
