import asyncio
import gc
import re
import sys
import threading
import time

import pytest

from looptop.testing import LagError, watch_lag
from tests.support.processes import marked_line

pytestmark = pytest.mark.slow

NEVER_MS = 10_000


def block():
    time.sleep(0.4)  # blame


@pytest.fixture
def run(runtime):
    def in_new_loop(coroutine):
        # Unlike asyncio.run, it leaves this thread's current loop as other tests had it.
        with asyncio.Runner(loop_factory=__import__(runtime).new_event_loop) as runner:
            return runner.run(coroutine)

    return in_new_loop


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 0.05), (0.05, 0), (0.05, 0.05)])
def test_a_stall_anywhere_in_the_block_raises_with_its_lag_and_site(run, before, after):
    async def main():
        async with watch_lag(max_ms=100):
            if before:
                await asyncio.sleep(before)
            block()
            if after:
                await asyncio.sleep(after)

    with pytest.raises(LagError, match=r"Lag reached [\d,]+ ms at test_watch_lag.py:\d+ in block") as raised:
        run(main())
    error = raised.value
    assert error.lag_ms >= 380
    assert (error.site.file, error.site.line, error.cause) == (__file__, marked_line(__file__), "blocking-call")
    assert "time.sleep(0.4)" in str(error)
    assert "in in_new_loop" not in str(error)


def test_a_call_that_holds_the_gil_to_the_end_is_caught(run):
    async def main():
        with watch_lag(20):
            re.match(r"(a+)+$", "a" * 23 + "!")

    with pytest.raises(LagError) as raised:
        run(main())
    assert raised.value.site is None or raised.value.site.function == "main"


@pytest.mark.quick
def test_another_task_is_blamed_for_its_own_stall(run):
    async def other():
        block()

    async def main():
        async with watch_lag(100):
            await asyncio.create_task(other(), name="neighbour")

    with pytest.raises(LagError, match="task neighbour"):
        run(main())


def test_stalls_outside_the_block_and_work_in_threads_do_not_count(run):
    async def main():
        time.sleep(1.2)
        async with watch_lag(1000) as watch:
            await asyncio.to_thread(time.sleep, 1.2)
        return watch.lag_ms

    assert 0 <= run(main()) < 1000


def test_blocks_nest_overlap_and_leave_nothing_behind(run):
    def traces():
        selector = getattr(asyncio.get_running_loop(), "_selector", watch_lag)
        timers = [timer for timer in getattr(asyncio.get_running_loop(), "_scheduled", ()) if not timer.cancelled()]
        return (
            set(threading.enumerate()),
            list(gc.callbacks),
            "select" in vars(selector),
            timers,
            sys.set_asyncgen_hooks,
        )

    async def overlap(seconds):
        async with watch_lag(NEVER_MS):
            await asyncio.sleep(seconds)

    async def main():
        before = traces()
        async with watch_lag(NEVER_MS) as outer:
            with pytest.raises(LagError):
                async with watch_lag(100):
                    block()
        assert outer.lag_ms >= 380
        await asyncio.gather(overlap(0.01), overlap(0.03))
        assert traces() == before

    run(main())


def test_the_error_of_the_block_comes_first(run):
    async def main():
        async with watch_lag(100):
            block()
            raise KeyError

    with pytest.raises(KeyError):
        run(main())


def test_outside_a_loop_it_watches_those_that_start_but_not_the_time_between(run):
    async def main():
        block()

    hooks = sys.set_asyncgen_hooks
    with pytest.raises(LagError, match="in block"), watch_lag(100):
        run(main())
    with watch_lag(1000):
        run(asyncio.sleep(0.02))
        time.sleep(1.2)
        run(asyncio.sleep(0.02))
    assert sys.set_asyncgen_hooks is hooks


def test_a_block_in_a_fixture_does_not_count_the_time_that_its_loop_is_stopped(runtime):
    async def step(action):
        await action

    with asyncio.Runner(loop_factory=__import__(runtime).new_event_loop) as runner:
        runner.run(step((watch := watch_lag(NEVER_MS)).__aenter__()))
        time.sleep(1.5)
        runner.run(step(asyncio.sleep(0, runner.get_loop().call_soon(block))))
        runner.run(step(watch.__aexit__(None)))
    assert 380 <= watch.lag_ms < 1400


def test_a_block_with_no_loop_cannot_pass():
    with pytest.raises(LagError, match="no lag to measure"), watch_lag(100):
        pass


@pytest.mark.parametrize("limit", [0, -5, float("nan"), float("inf"), "100", None, True])
@pytest.mark.quick
def test_a_limit_that_makes_no_sense_is_refused(limit):
    with pytest.raises(ValueError, match="milliseconds"):
        watch_lag(limit)
