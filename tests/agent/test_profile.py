"""The profile gives each line its share of a loop's busy time."""

import sys

import msgspec
import pytest

from looptop.wire.framing import MAX_LINE_BYTES
from looptop.wire.messages import Profile
from looptop_agent.probes.profile.samples import Sample
from looptop_agent.probes.profile.window import Window, describe_window
from looptop_agent.transport.protocol import encode
from tests.support.processes import RawReader
from tests.support.profiles import PROFILED, run_profiled, time_by_function, worst_error
from tests.support.versions import every_python  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("runtime", "place"),
    [("asyncio", "main"), ("uvloop", "main"), ("trio", "main"), ("gevent", "main"), ("asyncio", "thread")],
)
def test_shares_of_computing_c_calls_and_short_sleeps(runtime, place):
    """The bound allows for a crowded machine. The benchmark gives the usual error."""
    truth, profiles = run_profiled([sys.executable, PROFILED, runtime, place, 6])
    times = time_by_function(profiles)
    assert worst_error(truth, times, sum(times[name] for name in truth)) < 15, (truth, times)
    assert 0.7 < times[None] / 1000 / sum(truth.values()) < 1.5
    assert sum(times[name] for name in truth) > times[None] / 2
    for profile in profiles:
        msgspec.convert(profile, Profile)


@pytest.fixture
def python():
    return sys.executable


@pytest.mark.parametrize("place", ["main", "thread"])
def test_every_python_names_the_hot_function(every_python, place):  # noqa: F811
    _, profiles = run_profiled([every_python, PROFILED, "asyncio", place, 2])
    times = time_by_function(profiles)
    assert times["compute"] > max(times[None] / 10, times["tiny"]), times


def test_a_spin_has_many_turns_and_no_events(start_app, runtime):
    source = """
        async def main():
            while True: await asyncio.sleep(0)
        looptop_agent.start(); run(main())
    """
    with RawReader(start_app(source, runtime)[1]) as reader:
        reader.send(type="detail", level="auto")
        profile = reader.until("profile", lambda message: message["samples"] > 10)
    assert profile["turns"] > 1000
    assert profile["events"] < profile["turns"] / 10
    assert time_by_function([profile])["main"]


def test_auto_leaves_a_quiet_loop_alone_until_a_screen_wants_it(start_app):
    source = """
        async def main():
            while True:
                spin(0.002)
                await asyncio.sleep(0.05)
        looptop_agent.start(); run(main())
    """
    with RawReader(start_app(source)[1]) as reader:
        reader.send(type="detail", level="auto")
        began = reader.until("hello")["at"]
        reader.until("beats", lambda message: message["since"] > began + 2500)
        assert [each for each in reader.seen if each["type"] == "profile" and each["since"] > began + 1000] == []
        reader.send(type="detail", level="auto", wanted=["profile"])
        profile = reader.until("profile", lambda message: time_by_function([message])["spin"])
    assert time_by_function([profile])[None] < (profile["at"] - profile["since"]) / 2  # idle time is left out


def test_long_stalls_are_profiled_to_their_end_and_the_last_window_is_sent(start_app):
    source = """
        def first(): spin(0.6)
        def second(): spin(0.6)
        def wait(): time.sleep(1)
        async def main():
            await until_told()
            first(); second(); wait()
        looptop_agent.start(); run(main())
    """
    process, path = start_app(source)
    with RawReader(path) as reader:
        reader.send(type="detail", level="full")
        reader.until("profile")
        print(file=process.stdin, flush=True)
        times = time_by_function(message for message in reader if message["type"] == "profile")
    assert min(times["first"], times["second"], times["wait"]) > 150, times


@pytest.mark.quick
def test_a_window_of_very_many_distinct_stacks_makes_a_bounded_message_that_adds_up():
    window = Window(loop=1, since=0)
    code = compile("0", "/" + "long" * 100, "eval")
    window.on_cpu = [Sample(10, [(code, number), (code, number + 1)], None, False) for number in range(100_000)]
    window.at = window.busy_ms = window.cpu_ms = 1_000_000
    message = describe_window(window)
    assert len(encode(message)) < MAX_LINE_BYTES / 2
    assert sum(ms for _, ms, _ in message["stacks"]) == pytest.approx(1_000_000)
