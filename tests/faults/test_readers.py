"""Whatever becomes of looptop or another reader, the app runs on."""

import contextlib
import json
import random
import resource
import signal
import socket

import pytest

from tests.support.processes import LOOPTOP, RawReader, wait_until
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow


def is_connected(app):
    return len([each for each in app.process.net_connections("unix") if each.laddr == str(app.socket)]) > 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=lambda n: n.name)
def test_looptop_killed_or_stopped_while_attached(start_app, spawn, number):
    app = start_app()
    wait_until(app.socket.exists)
    watcher = spawn([*LOOPTOP, "attach", app.process.pid])
    wait_until(lambda: is_connected(app))
    watcher.send_signal(number)
    app.assert_is_watched()
    app.assert_ends_well()


def test_a_stopped_launcher_holds_nothing_up_and_then_catches_up(start_app, tmp_path):
    app = start_app(*LOOPTOP, "run", "--report", tmp_path / "r.json", "--", env=None)
    app.tell("stall")
    app.started.send_signal(signal.SIGSTOP)
    app.assert_is_watched()
    app.started.stdin.close()
    assert app.started.stdout.readline() == "done\n"
    app.started.send_signal(signal.SIGCONT)
    assert app.started.wait(20) == 7
    (loop,) = json.loads((tmp_path / "r.json").read_text())["loops"]
    assert sum(stall["duration_ms"] >= 380 for stall in loop["stalls"]) >= 2


def test_the_terminal_closed_while_attached(start_app):
    app = start_app()
    wait_until(app.socket.exists)
    with Terminal([*LOOPTOP, "attach", app.process.pid]) as terminal:
        terminal.expect("♥")
        terminal.hang_up()
        terminal.process.wait(30)
    app.assert_is_watched()
    app.assert_ends_well()


def test_babblers_are_dropped(start_app):
    app = start_app()
    odd_commands = b'null\n[]\n7\n{"type":"threshold","ms":"x"}\n{"type":"run","scenario":{}}\n{"type":[]}\n'
    for noise in (random.Random(1).randbytes(4096), b"x" * 4096, b"[" * 4000 + b"\n", odd_commands):
        with RawReader(app.socket) as babbler, pytest.raises(ConnectionError):  # noqa: PT012
            for _ in range(100_000):
                babbler.socket.sendall(noise)
    app.assert_is_watched()
    app.assert_ends_well()


def test_hundreds_of_readers_that_never_read(start_app):
    app = start_app(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400)))
    with RawReader(app.socket) as first, contextlib.ExitStack() as crowd:
        first.until("beats")
        before = app.process.num_fds()
        for _ in range(300):
            reader = crowd.enter_context(socket.socket(socket.AF_UNIX))
            reader.connect(str(app.socket))
        reader.recv(1)  # the last has been served or refused
        app.tell("stall")
        first.until("beats", lambda message: any(gap >= 390 for gap, _ in message["beats"]))
        assert 50 < app.process.num_fds() - before <= 101
        app.assert_ends_well()
