"""macOS is not at hand, so a copy of the agent is sent to a /proc that does not exist, and so is looptop."""

import json
import shutil

import pytest

from tests.install.test_off_linux import looptop_off_linux
from tests.node.test_blame import BLOCKERS, assert_blames
from tests.support.node import AGENT, write_script

pytestmark = pytest.mark.slow


def watch_without_proc(folder, node, script, *flags):
    agent = shutil.copytree(AGENT, folder / "agent")
    for file in agent.rglob("*.js"):
        file.write_text(file.read_text().replace("/proc/", "/no-proc/"))
    options = f"NODE_OPTIONS=--require {agent}/boot.js"
    looptop_off_linux("run", "--report", folder / "r.json", *flags, "--", "env", options, node, script)
    (loop,) = json.loads((folder / "r.json").read_text())["loops"]
    return loop


@pytest.mark.parametrize("name", ["loop", "wait", "crypto", "child"])
def test_a_blocker_has_its_line_and_cause(node, tmp_path, name):
    statement, cause, _ = BLOCKERS[name]
    script = write_script(tmp_path, f"later(() => {{\n{statement} // blame\n}});")
    stall = max(watch_without_proc(tmp_path, node, script)["stalls"], key=lambda stall: stall["duration_ms"])
    assert_blames(stall, script)
    assert stall["cause"] == cause, stall["evidence"]


def test_native_code_that_never_returns_has_a_cause(node, tmp_path):
    script = write_script(tmp_path, 'later(() => require("crypto").pbkdf2Sync("a", "b", 1e9, 64, "sha512"));')
    stall = watch_without_proc(tmp_path, node, script, "--duration", 2)["stalls"][0]
    assert (stall["cause"], stall["ended"]) == ("cpu", False), stall["evidence"]


def test_the_profile_leaves_idle_time_out(node, tmp_path):
    script = write_script(
        tmp_path, "later(async () => { for (let i = 0; i < 200; i++) { spin(6); await sleep(6); } });"
    )
    profile = watch_without_proc(tmp_path, node, script, "--detail", "full")["profile"]
    assert profile["lines"][0]["site"]["function"] == "spin"
    assert profile["lines"][0]["share"] > 0.5
