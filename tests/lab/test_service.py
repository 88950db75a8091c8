"""Scenarios in the user's own service, asked for straight on its socket."""

import sys

import psutil
import pytest

from tests.support.lab import NODE
from tests.support.processes import LOOPTOP, RawReader, write_program

pytestmark = pytest.mark.slow


@pytest.fixture(params=["asyncio", NODE])
def service(request, tmp_path, spawn, socket_folder):
    def start(*flags):
        if request.param == "node":
            command = ["node", "-e", "console.log(String(process.pid)); setTimeout(() => {}, 60000)"]
        else:  # with no guard on its main module
            command = [
                sys.executable,
                write_program(tmp_path, "print(os.getpid(), flush=True); run(asyncio.sleep(60))"),
            ]
        launcher = spawn([*LOOPTOP, "run", *flags, "--", *command])
        process = psutil.Process(int(launcher.stdout.readline()))
        return launcher, process, RawReader(socket_folder / f"{process.pid}.sock")

    return start


def test_without_the_flag_the_agent_refuses(service):
    *_, reader = service()
    with reader:
        assert reader.until("hello")["scenarios"] == []
        reader.until("beats")
        reader.send(type="run", scenario="blocking")
        for _ in range(8):
            reader.until("beats")
    assert not [message for message in reader.seen if message["type"].startswith("run_")]


def test_requests_are_plain_calls_and_open_no_socket(service):
    _, process, reader = service("--allow-scenarios")
    with reader:
        reader.until("beats")
        reader.send(type="run", scenario="exhausted-pool", parameters={"seconds": 1})
        reader.until("run_started")
        assert process.net_connections("inet") == []
        assert reader.until("run_ended")["result"] == "4 of 10 answered"
        reader.until("beats")
    process.kill()


def test_no_worker_starts_until_one_is_asked_for_and_the_app_runs_once(service):
    launcher, process, reader = service("--allow-scenarios")
    with reader:
        for _ in range(8):
            reader.until("beats")
        threads = process.num_threads()
        assert process.children() == []
        reader.send(type="run", scenario="worker", parameters={"work_ms": 100})
        assert int(reader.until("run_ended")["result"]) > 0
        assert process.num_threads() > threads
    process.kill()
    assert launcher.communicate(timeout=20)[0] == ""  # which also waits for the worker to let go of the pipes
