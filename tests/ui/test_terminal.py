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


FAULTS = {
    "an exception": ("raise KeyError('hunter2')", "KeyError at faulty.py:"),
    "a spin": ("while True: pass", "it stopped answering at faulty.py:"),
    "a wait for ever": ("await asyncio.Event().wait()", "it stopped answering"),
}


def start_faulty(folder, fault, *, patience_s):
    """`looptop run` with a fault behind the key z. The command stalls at SIGUSR1."""
    source = f"""
        from looptop.cli import main
        from looptop.ui import app, supervisor
        async def fault(self):
            open("reached", "w").close()
            {FAULTS[fault][0]}
        app.Dashboard.action_zoom = fault
        supervisor._MAX_SILENCE_S = {patience_s} * 4
        supervisor.supervise.__defaults__ = ({patience_s},)
        main()
    """
    service = """
        import signal
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(open("ended", "w").close()))
        async def main():
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, lambda: time.sleep(0.7))
            await asyncio.sleep(100)
        run(main())
    """
    faulty, service = write_program(folder, source, name="faulty.py"), write_program(folder, service)
    command = [sys.executable, faulty, "run", "--report", "r.json", "--", sys.executable, service]
    return Terminal(command, cwd=folder, env={"TMPDIR": str(folder)})


@pytest.mark.parametrize("fault", FAULTS)
def test_when_the_dashboard_fails_the_command_lives_and_is_still_watched(tmp_path, fault):
    with start_faulty(tmp_path, fault, patience_s=2) as terminal:
        terminal.expect("♥")
        (command,) = (each for each in psutil.Process(terminal.process.pid).children() if each.num_threads() > 1)
        terminal.type("z")
        terminal.expect("Watching goes on")
        assert FAULTS[fault][1].encode() in terminal.raw
        assert_restored(terminal)
        command.send_signal(signal.SIGUSR1)
        terminal.process.send_signal(signal.SIGCONT)  # as after Ctrl+Z, which must not bring the dashboard back
        terminal.expect("blocking-call")
        assert not (tmp_path / "ended").exists()
        terminal.type("\x03")
        assert terminal.wait_for_exit() == 0
        assert_restored(terminal)
        assert not re.findall(b"Traceback|hunter2|never awaited|was destroyed", terminal.raw)
    assert (tmp_path / "ended").exists()
    assert "blocking-call" in (tmp_path / "r.json").read_text()


@pytest.mark.parametrize("fault", ["a spin", "a wait for ever"])
def test_a_dashboard_that_does_not_answer_still_obeys_sigterm(tmp_path, fault):
    with start_faulty(tmp_path, fault, patience_s=600) as terminal:
        terminal.expect("♥")
        terminal.type("z")
        wait_until(lambda: (terminal.read(), (tmp_path / "reached").exists())[1])
        terminal.process.terminate()
        assert terminal.wait_for_exit() == 0
        assert_restored(terminal)
    assert (tmp_path / "ended").exists()
    assert (tmp_path / "r.json").exists()
