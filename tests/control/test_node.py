"""Putting the agent into a Node.js that nobody prepared."""

import json
import socket

import psutil
import pytest

from tests.support.processes import assert_one_sentence, free_port, looptop, marked_line, wait_until

pytestmark = pytest.mark.slow

OBEDIENT = """\
const fs = require("node:fs");
const original = JSON.parse;
if (process.argv[2]) process.on(process.argv[2], () => process.exit(9));
require("node:readline").createInterface({ input: process.stdin }).on("line", function obey(order) {
  fs.writeSync(1, `${order === "traces" ? JSON.parse !== original : order}\\n`);
  if (order === "stall") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300); // blame
  if (order === "spin") while (!fs.existsSync(`${__filename}.go`)); // spin
  if (order === "native") require("node:child_process").execSync(`until [ -e ${__filename}.go ]; do sleep 0.1; done`);
});
console.log("ready");
"""


@pytest.fixture
def obedient(needs_node, spawn, tmp_path):
    def start(*options, handles=()):
        (tmp_path / "app.js").write_text(OBEDIENT)
        app = spawn(["node", *(options or ["--inspect-port=0"]), tmp_path / "app.js", *handles])
        assert app.stdout.readline() == "ready\n"
        return app

    return start


def order(app, what):
    app.stdin.write(what + "\n")
    app.stdin.flush()
    return app.stdout.readline().strip()


def ports(app):
    return [each.laddr.port for each in psutil.Process(app.pid).net_connections("tcp") if each.status == "LISTEN"]


def stall_once_watched(app, attachment):
    wait_until(lambda: order(app, "traces") == "true")
    order(app, "stall")
    return attachment.until_it_says("blocking-call")


@pytest.mark.quick
def test_it_is_watched_left_dormant_and_reused(obedient, attach, tmp_path):
    app = obedient(f"--inspect-port={free_port()}")
    first = attach(app.pid, "--inject")
    assert f"app.js:{marked_line(tmp_path / 'app.js')} in obey" in stall_once_watched(app, first)
    wait_until(lambda: not ports(app))
    assert [loop["runtime"] for loop in first.leave()] == ["node"]
    wait_until(lambda: order(app, "traces") == "false")
    again = attach(app.pid)
    stall_once_watched(app, again)
    assert len(again.leave()) == 1
    assert app.communicate()[1].count("Debugger attached") == 1
    assert app.returncode == 0


IMPORTED_EARLY = """\
import { execSync } from "node:child_process";
import { pbkdf2Sync } from "node:crypto";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
const original = JSON.parse;
const orders = {
  traces: () => JSON.parse !== original,
  derive: () => pbkdf2Sync("a", "b", 3e6, 32, "sha256").length, // derive
  run: () => execSync("sleep 0.6").length, // run
  sort: () => existsSync(process.execPath, big.sort()),
};
const big = new Float64Array(6e6).map(Math.random);
createInterface({ input: process.stdin }).on("line", (order) => console.log(orders[order]()));
console.log("ready");
"""


@pytest.mark.parametrize(
    ("what", "cause", "call"),
    [("derive", "cpu", "crypto.pbkdf2Sync"), ("run", "blocking-call", "child_process.execSync"), ("sort", "cpu", None)],
)
def test_a_sync_function_imported_before_the_attach_is_blamed_for_its_own_time(
    node, spawn, attach, tmp_path, what, cause, call
):
    script = tmp_path / "app.mjs"
    script.write_text(IMPORTED_EARLY)
    app = spawn([node, "--inspect-port=0", script])
    assert app.stdout.readline() == "ready\n"
    attachment = attach(app.pid, "--inject")
    wait_until(lambda: order(app, "traces") == "true")
    order(app, what)
    attachment.until_it_says(f"s  {cause}")  # after its length, so it has ended
    (loop,) = attachment.leave()
    stall = max((each for each in loop["stalls"] if each["cause"] == cause), key=lambda each: each["duration_ms"])
    line = stall["site"] and stall["site"]["line"]
    assert (stall["call"], line) == (call, call and marked_line(script, what))


def test_stuck_in_javascript_it_shows_the_line_and_the_inspector_stays_closed(obedient, attach, tmp_path):
    app = obedient()
    order(app, "spin")
    attachment = attach(app.pid, "--inject")
    assert f"app.js:{marked_line(tmp_path / 'app.js', 'spin')}" in attachment.until_it_says("so far")
    (tmp_path / "app.js.go").touch()
    for _ in range(3):
        order(app, "turn")
    wait_until(lambda: not ports(app))


def test_stuck_in_native_code_the_inspector_is_closed_even_after_looptop_is_killed(
    obedient, attach, tmp_path, socket_folder
):
    app = obedient()
    order(app, "native")
    attachment = attach(app.pid, "--inject")
    attachment.until_it_says("waiting in a native call")
    attachment.process.kill()
    (tmp_path / "app.js.go").touch()
    wait_until(lambda: list(socket_folder.iterdir()) and not ports(app))
    assert order(app, "traces") == "false"


def test_an_inspector_that_the_app_opened_stays_open(obedient, attach):
    app = obedient(f"--inspect=127.0.0.1:{(port := free_port())}")
    stall_once_watched(app, attach(app.pid, "--inject"))
    assert ports(app) == [port]


def test_with_any_port_allowed_an_inspector_that_the_app_opened_later_is_found(obedient, attach, tmp_path):
    (opener := tmp_path / "opener.js").write_text('require("node:inspector").open();')
    app = obedient("--inspect-port=0", f"--require={opener}")
    before = ports(app)
    stall_once_watched(app, attach(app.pid, "--inject"))
    assert ports(app) == before != []


def test_a_taken_port_is_never_connected_to(obedient):
    with socket.create_server(("127.0.0.1", 0)) as other:
        app = obedient(f"--inspect-port={other.getsockname()[1]}")
        assert_one_sentence(looptop("attach", app.pid, "--inject"), 1, "is taken by another process")
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert app.communicate() == ("", "")


def test_an_app_that_exits_on_sigusr1_is_not_sent_it(ptrace, obedient):
    app = obedient(handles=["SIGUSR1"])
    assert_one_sentence(looptop("attach", app.pid, "--inject"), 1, "SIGUSR1 handler of its own")
    assert order(app, "alive") == "alive"


def test_a_program_that_is_only_named_node_is_not_signalled(spawn, tmp_path):
    (impostor := tmp_path / "node").write_bytes(open("/bin/sleep", "rb").read())  # noqa: SIM115
    impostor.chmod(0o755)
    process = spawn([impostor, "60"])
    assert_one_sentence(looptop("attach", process.pid, "--inject"), 1, "does not catch SIGUSR1")
    assert process.poll() is None


def test_the_agents_setting_up_is_no_stall_of_the_apps(obedient, tmp_path):
    app, report = obedient(), tmp_path / "report.json"
    done = looptop("attach", app.pid, "--inject", "--threshold", 2, "--duration", 1, "--report", report)
    assert done.returncode == 0, done.stderr
    (loop,) = json.loads(report.read_text())["loops"]
    files = {frame["file"] for stall in loop["stalls"] for frame in stall["stack"]}
    assert not [file for file in files if file.startswith(("node:internal/modules/", "node:inspector"))]
