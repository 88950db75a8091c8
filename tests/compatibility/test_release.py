"""A released agent with today's looptop, and the other way round. Each archive is `git archive COMMIT tui`."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.lab import NODE
from tests.support.node import write_script
from tests.support.processes import LOOPTOP, ROOT, RawReader, marked_line, write_program


@pytest.fixture(scope="module", params=["637076e", pytest.param("34845af", marks=pytest.mark.slow)])
def release(request, tmp_path_factory):
    with tarfile.open(Path(__file__).with_name(f"release-{request.param}.tar.xz")) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("release"), filter="data")
    return folder / "tui"


@pytest.mark.parametrize("old", ["agent", "looptop"])
@pytest.mark.parametrize("runtime", ["asyncio", NODE])
def test_a_stall_is_blamed_across_releases(release, old, runtime, tmp_path, spawn, socket_folder):
    agents, reader = (release, ROOT / "tui") if old == "agent" else (ROOT / "tui", release)
    if runtime == "node":
        program, mark = write_script(tmp_path, "setInterval(() => pause(300), 700);"), "pause"
        app = spawn(["node", "--require", agents / "looptop_agent/node/boot.js", program])
    else:
        source = "async def main():\n while not await asyncio.sleep(0.4):\n  time.sleep(0.3)  # blame\nrun(main())"
        program, mark = write_program(tmp_path, source), "blame"
        app = spawn([sys.executable, program], env=os.environ | {"PYTHONPATH": str(agents / "looptop_agent/boot")})
    with RawReader(socket_folder / f"{app.pid}.sock") as raw:
        assert raw.until("hello")["agent_root"].startswith(str(agents))
    command = [*LOOPTOP, "attach", str(app.pid), "--duration", "2", "--report", tmp_path / "r.json"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(reader)}, capture_output=True, text=True)
    assert (done.returncode, "malformed" in done.stderr) == (0, False), done.stderr
    (loop,) = (report := json.loads((tmp_path / "r.json").read_text()))["loops"]
    assert loop["sites"][0]["site"]["line"] == marked_line(program, mark)
    assert ("unmeasured" in report) == (old == "agent")  # so the reader was the one meant
