"""looptop why, on services that were already in trouble and were started with nothing of looptop's."""

import json
import os
import signal
import sys

import psutil
import pytest

from looptop.control import attach_attempt
from looptop.control.attached import AttachedTree, WayIn, choose_way_in
from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.sources.main_thread import has_main_finished
from tests.support.faulty_shop import EXPECTED, Clients, assert_named, shop_command
from tests.support.processes import (
    LOOPTOP,
    assert_one_sentence,
    free_port,
    looptop,
    marked_line,
    wait_until,
    write_program,
)
from tests.support.schema import check_report
from tests.support.services import Load, get, service_command
from tests.support.terminal import Terminal

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ptrace")]

CASES = [(language, fault) for language in ("python", "node") for fault in EXPECTED]
CASES.remove(("node", "deadlock"))  # Node.js does not tell who holds a lock


@pytest.fixture
def shop(spawn):
    app = spawn(shop_command("python", port := free_port()))
    wait_until(lambda: get(port, "/ping"), 60)
    return app, port


@pytest.mark.parametrize(("language", "fault"), CASES)
def test_the_line_of_each_kind_of_fault_is_named(needs_node, spawn, language, fault):
    app = spawn(shop_command(language, port := free_port()))
    with Clients(port, fault):
        # With so long a limit, only a firm answer can end the look before the test's own limit does.
        done = looptop("why", app.pid, "--inject", "--duration", "1h", "--stuck", 3)
    assert_named(done, language, fault)
    assert app.poll() is None


def test_every_worker_is_looked_at_and_the_json_fits_the_schema(spawn, tmp_path):
    command, port = service_command(tmp_path, "uvloop", "--workers", "2")
    server = spawn(command)
    with Load(port, "/slow"):

        def row():
            return next(each for each in json.loads(looptop("ps", "--json").stdout) if each["pid"] == server.pid)

        listed = wait_until(lambda: (found := row())["workers"] == 2 and found, 60)
        assert (listed["access"], listed["reason"], listed["next_step"]) == ("injectable", None, None)
        report = json.loads(looptop("why", server.pid, "--inject", "--json").stdout)
        assert row()["access"] == "agent"
    check_report(report)
    assert len({loop["pid"] for loop in report["loops"]}) == 2
    assert (report["verdict"]["rule"], report["verdict"]["site"]["line"]) == (
        "blocking-site",
        marked_line(tmp_path / "app.py"),
    )


def test_a_service_with_no_traffic_is_not_called_ok_and_scripts_can_read_its_report(shop):
    app, _ = shop
    assert_one_sentence(looptop("why", app.pid), 1, "--inject")
    done = looptop("why", app.pid, "--inject", "--duration", 4)
    assert done.stdout.startswith("UNKNOWN: No request came"), done.stdout
    assert "Looking at 1 loop" in done.stderr
    report = json.loads(looptop("attach", app.pid, "--duration", 0.5, "--report", "-").stdout)
    check_report(report)
    assert [loop["pid"] for loop in report["loops"]] == [app.pid]


def test_on_a_terminal_it_asks_first_shows_progress_and_answers_at_ctrl_c(shop):
    with Terminal([*LOOPTOP, "why", shop[0].pid, "--duration", "1h"]) as terminal:
        terminal.expect("has no agent")
        terminal.type("y\n")
        terminal.expect("Looking at 1 loop")
        terminal.type("\x03")
        terminal.expect("Looked at")
        assert terminal.wait_for_exit() == 0


def test_a_process_that_exits_during_the_look_is_said_to_have(shop, spawn):
    app, _ = shop
    looking = spawn([*LOOPTOP, "why", app.pid, "--inject", "--duration", "1h"])
    assert any("Looking at" in line for line in looking.stderr)
    app.send_signal(signal.SIGTERM)
    verdict = looking.stdout.readline()
    assert verdict.startswith(f"UNKNOWN: Process {app.pid} was killed by SIGTERM. That was "), verdict
    assert looking.wait() == 0


def test_a_pid_that_is_gone_or_runs_no_loop_gets_one_sentence(spawn, tmp_path):
    (gone := spawn(["true"])).wait()
    assert_one_sentence(looptop("why", gone.pid), 1, "no such process")
    assert_one_sentence(looptop("why", spawn(["sleep", "60"]).pid, "--inject"), 1, "is Python or Node.js")
    program = write_program(tmp_path, "run(asyncio.sleep(0))\nprint(flush=True)\ninput()  # blame")
    (after_its_loop := spawn([sys.executable, program])).stdout.readline()
    done = looptop("why", after_its_loop.pid, "--inject")
    assert_one_sentence(done, 1, "runs an event loop", f"stands at program.py:{marked_line(program)}")


def test_a_process_with_an_epoll_but_no_loop_is_said_to_have_none(spawn, tmp_path):
    source = """
        import select
        (poller := select.epoll()).register(0, select.EPOLLIN)
        print(flush=True)
        while not poller.poll(0.05): pass
    """
    (app := spawn([sys.executable, write_program(tmp_path, source)])).stdout.readline()

    def verdict():
        return looptop("why", app.pid, "--inject", "--duration", 2).stdout

    wait_until(lambda: verdict().startswith("UNKNOWN: Its agent found no running event loop."), 60)


@pytest.mark.parametrize("closes", ["loop.close()", ""], ids=["closed", "stopped"])
def test_attach_explains_a_process_that_a_job_keeps_after_its_loop_and_lets_it_exit(
    spawn, tmp_path, attach, python, closes
):
    source = f"""
        def job():
            print(flush=True)
            os.read(0, 1)  # blame
        loop = asyncio.new_event_loop()
        loop.run_in_executor(None, job)
        loop.run_until_complete(asyncio.sleep(0))
        {closes}
    """
    app = spawn([python, program := write_program(tmp_path, source)])
    app.stdout.readline()
    wait_until(lambda: psutil.Process(app.pid).status() == psutil.STATUS_SLEEPING)
    said = attach(app.pid, "--inject", "--stuck", 1).until_it_says("will-not-exit")
    assert f"program.py:{marked_line(program)} in job" in said
    assert app.communicate("x", timeout=30) == ("", "")
    assert app.returncode == 0


def test_a_process_whose_main_thread_finishes_during_the_attach_is_reached(ptrace, spawn, tmp_path, monkeypatch):
    source = """
        asyncio.run(asyncio.sleep(0))
        threading.Thread(target=os.read, args=(0, 1)).start()
    """
    process = psutil.Process(spawn([sys.executable, write_program(tmp_path, source)]).pid)
    wait_until(lambda: has_main_finished(process))
    answers = iter([False])  # as if the first look had come a moment earlier
    monkeypatch.setattr(attach_attempt, "has_main_finished", lambda each: next(answers, has_main_finished(each)))
    with Monitor(Settings()) as monitor:
        tree = AttachedTree(monitor, WayIn(process, choose_way_in(process), may_inject=True))
        try:
            wait_until(lambda: any(link.hello for link in monitor.links))
        finally:
            tree.stop(0)


def test_a_loop_that_hangs_on_another_thread_than_the_main_one(spawn, tmp_path):
    source = """
        async def main():
            print(flush=True)
            os.read(0, 1)  # blame
        (thread := threading.Thread(target=run, args=[main()])).start()
        thread.join()
    """
    (app := spawn([sys.executable, program := write_program(tmp_path, source)])).stdout.readline()
    said = looptop("why", app.pid, "--inject", "--duration", "1h").stdout
    assert said.startswith(f"TROUBLE (blocking-site): program.py:{marked_line(program)} in main blocked"), said


def test_a_node_that_is_held_in_a_native_call_is_said_to_be(needs_node, spawn):
    source = "require('child_process').execFileSync('sh', ['-c', 'echo; exec cat'], {stdio: 'inherit'})"
    (app := spawn(["node", "--inspect-port=0", "-e", source])).stdout.readline()
    verdict = looptop("why", app.pid, "--inject", "--duration", 6).stdout.splitlines()[0]
    assert "Its loop seems to be blocked, waiting in a native call" in verdict
    assert "Its children are cat." in verdict


@pytest.mark.parametrize("language", ["python", "node"])
def test_looptop_can_run_on_a_python_that_lacks_newer_system_calls_as_uvs_does(needs_node, spawn, tmp_path, language):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal\nfor name in ('pidfd_open', 'memfd_create', 'pidfd_send_signal'):\n"
        "    vars(os).pop(name, None), vars(signal).pop(name, None)\n"
    )
    app = spawn(shop_command(language, port := free_port()))
    with Clients(port, "blocked"):
        done = looptop("why", app.pid, "--inject", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert_named(done, language, "blocked")
