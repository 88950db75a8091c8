"""macOS is not at hand, so looptop and its agent are told that they are on it, and are refused what only Linux has."""

import json
import subprocess
import sys

import pytest

from tests.support.processes import marked_line, write_program

pytestmark = pytest.mark.slow

PRETEND = """
import asyncio, socket, sys, time
import psutil  # it has a backend for each system, so it keeps this one's

def refuse_proc(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith("/proc"):
        if not sys._getframe(1).f_globals["__name__"].startswith("psutil"):
            raise FileNotFoundError(arguments[0])

sys.addaudithook(refuse_proc)
sys.platform = "darwin"
del socket.SO_PEERCRED, time.CLOCK_BOOTTIME
"""


def looptop_off_linux(*arguments):
    command = [sys.executable, "-c", f"{PRETEND}\nfrom looptop.cli import main; main()", *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_run_names_the_line_and_the_cause(tmp_path):
    source = PRETEND + "async def main():\n    await asyncio.sleep(0.1)\n    time.sleep(0.5)  # blame\nrun(main())"
    program = write_program(tmp_path, source)
    looptop_off_linux("run", "--report", tmp_path / "r.json", "--", sys.executable, program)
    (loop,) = json.loads((tmp_path / "r.json").read_text())["loops"]
    stall = max(loop["stalls"], key=lambda stall: stall["duration_ms"])
    assert (stall["cause"], stall["site"]["line"]) == ("blocking-call", marked_line(program))


@pytest.mark.quick
def test_the_demo_runs_a_scenario():
    runs = json.loads(looptop_off_linux("compare", "sync-sleep", "--set", "wait_ms=300", "--json").stdout)["runs"]
    assert runs[0]["lag_ms"]["max"] > 250


def test_windows_gets_one_sentence():
    code = "import sys; from looptop.cli import main; sys.platform = 'win32'; main()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n"), "WSL" in done.stderr) == (1, 1, True)
