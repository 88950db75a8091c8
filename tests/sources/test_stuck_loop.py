"""What is told of a loop that has not let its agent start. py-spy's answers are made up."""

import psutil
import pytest

from looptop.model.events import LoopFreed, LoopStuck, OutsideThread
from looptop.sources import stuck_loop
from looptop.sources.clock import now
from looptop.wire.messages import Frame

RUNNER = Frame("/usr/lib/python3.12/asyncio/runners.py", 118, "run")
IDLE, BLOCKED = (RUNNER,), (Frame("/srv/app.py", 9, "handler"), RUNNER)


@pytest.fixture
def look(monkeypatch):
    loop, asked_at = stuck_loop.StuckLoop(1, psutil.Process()), now()

    def look(stack, greeted=True, is_loading=False):
        monkeypatch.setattr(stuck_loop, "dump_threads", lambda _: {OutsideThread(7, "MainThread", False, stack): None})
        return [event for event in loop.look(asked_at, greeted, is_loading) if isinstance(event, LoopStuck | LoopFreed)]

    return look


def test_a_stall_is_told_only_once_its_cpu_time_is_known(look):
    assert look(BLOCKED) == []
    (stall,) = look(BLOCKED)
    assert (stall.stack, stall.cpu is not None) == (BLOCKED[:1], True)
    (freed,) = look(IDLE)
    assert (type(freed), freed.since) == (LoopFreed, stall.since)


def test_a_trio_task_that_blocks_is_told_too(look):
    core = "/venv/lib/python3.12/site-packages/trio/_core"
    run, steps = Frame(f"{core}/_run.py", 2532, "run"), Frame(f"{core}/_run.py", 2866, "unrolled_run")
    assert [look((Frame(f"{core}/_io_epoll.py", 250, "get_events"), run)) for _ in range(3)] == [[]] * 3
    look(blocked := (BLOCKED[0], steps, run))
    (stall,) = look(blocked)
    assert (stall.runtime, stall.stack) == ("trio", BLOCKED[:1])


def test_a_stall_does_not_reach_back_past_a_look_that_found_the_loop_idle(look):
    look(BLOCKED)
    before_idle = now()
    look(IDLE)
    assert look(BLOCKED) == []
    assert look(BLOCKED)[0].since >= before_idle


def test_waits_at_one_line_are_not_taken_for_one_stall_while_the_agent_is_loading(look):
    assert [look(BLOCKED, greeted=False, is_loading=True) for _ in range(5)] == [[]] * 5
    assert any(look(BLOCKED, greeted=False) for _ in range(3))


@pytest.mark.parametrize(
    ("name", "greeted", "has_gevent", "is_told"),
    [
        ("worker", False, False, True),
        ("worker", True, True, False),
        ("MainThread", True, False, False),
        ("MainThread", True, True, True),
    ],
)
def test_once_the_agent_is_up_a_busy_thread_with_no_loop_is_not_stuck(monkeypatch, name, greeted, has_gevent, is_told):
    monkeypatch.setattr(stuck_loop, "dump_threads", lambda _: {OutsideThread(8, name, True, BLOCKED[:1]): None})
    monkeypatch.setattr(stuck_loop, "has_gevent", lambda _: has_gevent)
    loop = stuck_loop.StuckLoop(1, psutil.Process())
    assert bool([event for _ in range(5) for event in loop.look(now(), greeted)]) == is_told


def test_a_native_thread_that_has_the_gil_for_a_moment_is_not_stuck(monkeypatch):
    monkeypatch.setattr(stuck_loop, "dump_threads", lambda _: {OutsideThread(8, "a thread", True, ()): None})
    loop = stuck_loop.StuckLoop(1, psutil.Process())
    assert [event for _ in range(5) for event in loop.look(now(), greeted=False)] == []
