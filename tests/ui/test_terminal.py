"""The real command in a real terminal."""

import re
import signal
import sys

import psutil
import pytest

from tests.support.processes import LOOPTOP, is_gone, wait_until, write_program
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow

SERVICE = """
    import signal
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("got SIGTERM"))
    run(asyncio.sleep(60))
"""


def assert_restored(terminal):
    assert terminal.modes == terminal.first_modes
    for enter, leave in (("1049h", "1049l"), ("25l", "25h"), ("1000h", "1000l")):
        assert terminal.raw.rfind(f"\x1b[?{leave}".encode()) > terminal.raw.rfind(f"\x1b[?{enter}".encode()) >= 0


@pytest.mark.parametrize("leave", ["q", "\x03", signal.SIGTERM], ids=["q", "Ctrl+C", "SIGTERM"])
def test_the_demo_blocks_on_b_and_leaves_nothing_behind(leave, socket_folder):
    with Terminal([*LOOPTOP, "demo"], 80, 24) as terminal:
        terminal.expect("♥")
        terminal.type("b")
        terminal.expect("BLOCKED")
        family = psutil.Process(terminal.process.pid).children(recursive=True)
        terminal.type(leave) if isinstance(leave, str) else terminal.process.send_signal(leave)
        assert terminal.wait_for_exit() == 0
        assert_restored(terminal)
        wait_until(lambda: all(map(is_gone, family)))
        assert list(socket_folder.iterdir()) == []


def test_enter_runs_the_row_that_keys_sent_with_it_chose():
    with Terminal([*LOOPTOP, "demo"]) as terminal:
        terminal.expect("♥")
        terminal.type("s")
        terminal.expect("Problem: blocking")
        terminal.type("jj\r")
        terminal.expect("worker · measured")


def test_a_command_that_fails_has_its_last_words_shown(tmp_path):
    program = write_program(tmp_path, 'sys.exit("no module named shop")')
    with Terminal([*LOOPTOP, "run", "--", sys.executable, program], env={"TMPDIR": str(tmp_path)}) as terminal:
        terminal.expect("The command failed")
        terminal.type("q")
        assert terminal.wait_for_exit() == 1
        assert b"  no module named shop" in terminal.raw


def test_a_held_key_starts_one_run():
    with Terminal([*LOOPTOP, "demo"]) as terminal:
        terminal.expect("♥")
        for _ in range(150):
            terminal.type("w")
            terminal.watch_for(0.03)
        assert len(re.findall(r"worker +[…\d]", terminal.text)) == 1


def test_leaving_run_asks_first_and_tells_where_the_output_is(tmp_path):
    command = [*LOOPTOP, "run", "--", sys.executable, write_program(tmp_path, SERVICE)]
    with Terminal(command, env={"TMPDIR": str(tmp_path)}) as terminal:
        terminal.expect("♥")
        terminal.type("q")
        terminal.expect("Quit, and end")
        terminal.type("n")
        terminal.expect("Quit, and end", present=False)
        terminal.type("q")
        terminal.expect("Quit, and end")
        terminal.type("y")
        assert terminal.wait_for_exit() == 0
        (output,) = tmp_path.glob("*.log")
        assert str(output).encode() in terminal.raw
        assert output.read_text() == "got SIGTERM\n"


def test_a_closed_terminal_still_gives_the_report(tmp_path):
    with Terminal([*LOOPTOP, "demo", "--report", tmp_path / "r.json"]) as terminal:
        terminal.expect("♥")
        family = psutil.Process(terminal.process.pid).children(recursive=True)
        terminal.hang_up()
        terminal.process.wait(30)
        assert '"runtime": "asyncio"' in (tmp_path / "r.json").read_text()
        wait_until(lambda: all(map(is_gone, family)))


def test_the_picker_takes_keys_typed_in_one_burst_and_starts_the_demo():
    with Terminal(LOOPTOP) as terminal:
        terminal.expect("Which process")
        terminal.type("/q/d no such process")
        terminal.expect("q/d no such process")
        terminal.expect("the demo", present=False)
        terminal.type("\x1b")
        terminal.expect("the demo")
        terminal.type("d")
        terminal.expect("♥")


def test_no_color_and_resizing():
    with Terminal([*LOOPTOP, "demo"], 80, 24, env={"NO_COLOR": "1"}) as terminal:
        terminal.expect("♥")
        terminal.resize(160, 45)
        terminal.expect("Max lag")
        assert not re.findall(rb"[34]8;[25];", terminal.raw)
