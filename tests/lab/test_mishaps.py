"""Nothing that a scenario does may spoil the demo."""

import urllib.request
from pathlib import Path

import psutil
import pytest

from looptop.scenario import Ask
from tests.support.lab import NODE, open_bench, write_scenario
from tests.support.processes import is_gone, wait_until

pytestmark = pytest.mark.slow

# In Python, and in JavaScript.
BODIES = {
    "echo": ("return size", "return values.size;"),
    "raises": ("lab.emit('so far')\n1 / 0", "lab.emit('so far');\nnull.oops;"),
    "exits": ("sys.exit(3)", "throw Object.create(null);"),
    "dies": ("os._exit(3)", "process.exit(3);"),
    "spins": ("(lab.folder / 'left').touch()\nwhile True: pass", "lab.folder; for (;;);"),
    "handler": (
        "async def fail(): 1 / 0\nawait lab.request('a b/é?#', fail)",
        "await lab.request('a b/é?#', () => null.oops);",
    ),
    "waits": ("await asyncio.wrap_future(lab.pool.submit(time.sleep, 60))", "await new Promise(() => {});"),
}


@pytest.fixture(scope="module", params=["asyncio", NODE])
def bench(request, tmp_path_factory):
    folder, is_node = tmp_path_factory.mktemp("mes scénarios"), request.param == "node"
    (folder / "package.json").write_text('{"type": "module"}')
    for name, bodies in BODIES.items():
        constants = {"TIME_CAP_S": 0.2} | ({"PARAMETERS": {"size": [1, 5, 9]}} if name == "echo" else {})
        path = write_scenario(folder, name + (".js" if is_node else ".py"), bodies[is_node], **constants)
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    with open_bench(request.param, folders=[str(folder)]) as bench:
        yield bench


def assert_works(bench):
    assert bench.once("echo", size=7).result == "7"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(bench.demo.url, timeout=20) as response:
        assert str(bench.demo.pids[0]) in response.read().decode()


def test_the_agent_keeps_to_the_bounds_whatever_it_is_sent(bench):
    assert_works(bench)
    (run,) = bench.demo.lab.start(None, [Ask(bench.catalogue.named("echo"), {"size": 10, "other": 1})]).result()
    assert (run.result, run.parameters) == ("5", {"size": 5})


def test_an_error_is_shown_with_its_line_and_harms_nothing(bench):
    pids, run = bench.demo.pids, bench.once("raises")
    assert run.output == ("so far",)
    assert run.error.startswith(("ZeroDivisionError", "TypeError"))
    assert run.error.endswith(("(raises.py:7)", "(raises.js:6)"))
    assert bench.once("exits").error
    assert bench.once("handler").error.endswith(("(handler.py:6)", "(handler.js:5)"))
    assert bench.demo.pids == pids
    assert_works(bench)


def test_a_server_that_dies_in_a_run_is_replaced(bench):
    assert "process ended" in bench.once("dies").error
    assert_works(bench)


def test_a_runaway_ends_by_a_restart_and_leaves_nothing(bench):
    assert_works(bench)
    server = psutil.Process(bench.demo.pids[0])
    family, scratch = [server, *server.children()], Path(server.environ()["TMPDIR"])
    run = bench.once("spins")
    assert run.error == "It reached its time cap of 0.2 s, so the server was restarted."
    assert run.figures.lag.max > 1000
    assert all(map(is_gone, family))
    assert not scratch.exists()
    assert_works(bench)


def test_one_that_waits_for_ever_is_ended_with_its_job(bench):
    assert bench.once("waits").error == "It reached its time cap of 0.2 s."
    assert bench.once("worker", work_ms=100).error is None


def test_a_restart_works_on_a_stuck_server(bench):
    bench.demo.lab.start(None, [bench.ask("sync-sleep", wait_ms=10_000), bench.ask("echo")])
    wait_until(lambda: any(not run.ended for run in bench.monitor.snapshot().runs))
    bench.demo.lab.restart()
    wait_until(lambda: not bench.demo.lab.busy_with(bench.monitor.snapshot()))
    assert bench.monitor.snapshot().runs[-1].error == "You restarted the server."
    assert_works(bench)
