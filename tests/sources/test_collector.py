"""The collector, with sockets of this process standing in for agents."""

import json
import os
import socket
from contextlib import ExitStack

import pytest

from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.sources.clock import now
from looptop.sources.link import Link
from looptop.wire.framing import encode
from looptop.wire.messages import Beats, Dozed, Hello, Loop
from tests.support.processes import wait_until


@pytest.fixture
def sockets():
    with ExitStack() as stack:
        yield lambda made: stack.enter_context(made)


def introduce(agent):
    messages = Hello(1, os.getpid(), now(), "python"), Loop(1, now(), "main", "asyncio"), Dozed(1, now(), now(), 9000)
    agent.sendall(b"".join(map(encode, messages)))
    return agent


def dial(path):
    (agent := socket.socket(socket.AF_UNIX)).connect(str(path))
    agent.settimeout(20)
    return agent


def attach(monitor):
    agent, connection = socket.socketpair()
    monitor.add(connection, "A process")
    return agent


def test_many_processes_may_doze_before_any_has_a_loop(sockets):
    with Monitor(Settings()) as monitor:
        path = monitor.listen()
        for agent in [sockets(dial(path)) for _ in range(20)]:
            with agent.makefile() as commands:
                assert any(json.loads(line).get("doze") for line in commands)


def test_a_process_whose_call_has_not_been_taken_yet_is_not_attached_to_as_well(sockets):
    monitor = Monitor(Settings())
    sockets(introduce(dial(monitor.listen())))
    sockets(attach(monitor))
    with monitor:
        wait_until(lambda: monitor.loop_count)
        assert len(monitor.links) == 1


def test_a_process_that_dials_in_after_it_was_attached_to_is_reported_once(sockets):
    monitor = Monitor(Settings())
    path = monitor.listen()
    sockets(introduce(attach(monitor)))
    sockets(introduce(dial(path)))
    with monitor:
        assert len(monitor.finish().snapshot.loops) == 1


def test_after_an_exec_the_same_pid_is_a_new_process(sockets):
    monitor = Monitor(Settings())
    path = monitor.listen()
    introduce(attach(monitor)).close()
    sockets(introduce(dial(path)))
    with monitor:
        assert len(monitor.finish().snapshot.loops) == 2


def test_a_process_whose_call_still_waits_as_the_watch_ends_is_reported(sockets):
    monitor = Monitor(Settings())
    sockets(introduce(dial(monitor.listen())))
    assert len(monitor.finish().snapshot.loops) == 1


@pytest.mark.parametrize("on_screen", [False, True])
def test_agents_need_not_hurry_unless_a_screen_shows_them(sockets, on_screen):
    with Monitor(Settings(), on_screen=on_screen) as monitor, sockets(attach(monitor)).makefile() as commands:
        detail = next(command for command in map(json.loads, commands) if command["type"] == "detail")
        assert detail.get("unhurried", False) is not on_screen


def test_a_slow_batch_is_neither_silence_nor_a_doze(sockets):
    agent, connection = map(sockets, socket.socketpair())
    link = Link(1, connection, "A process")
    introduce(agent)
    list(link.read())
    assert link.is_dozing
    agent.sendall(encode(Beats(1, now(), ((10, 10),), quiet=150)))
    list(link.read())
    assert (link.is_dozing, link.silence(link.heard_at + 200)) == (False, pytest.approx(50))
