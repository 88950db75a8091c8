import json
import os
import signal
import sys
import time
import urllib.request

import psutil
import pytest

from tests.outputs.test_monitoring import get
from tests.support.processes import LOOPTOP, free_port, is_gone, wait_until, write_program

pytestmark = pytest.mark.slow

COUNTER = """
    import signal
    seen = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, lambda number, _: seen.append(number))
    async def main():
        await asyncio.sleep(0.3)
        print(os.getpid(), flush=True)
        while not seen:
            await asyncio.sleep(0.01)
        await asyncio.sleep(1)
        print(*seen)
    run(main())
"""


@pytest.fixture
def start(spawn, tmp_path):
    def start(source, *flags):
        command = [*LOOPTOP, "run", *flags, "--", sys.executable, write_program(tmp_path, source)]
        process = spawn(command, start_new_session=True)
        return process, psutil.Process(int(process.stdout.readline()))

    return start


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to looptop", "to the group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1], ids=lambda n: n.name)
def test_a_signal_reaches_the_command_exactly_once(start, send, number):
    process, _ = start(COUNTER)
    send(process.pid, number)
    assert process.communicate()[0] == f"{number.value}\n"
    assert process.returncode == 0


def test_a_signal_to_the_group_is_not_repeated_when_the_witness_is_slow_to_die(start):
    """Stopping the witness stands in for a host that gives it no CPU."""
    process, app = start(COUNTER)
    (witness,) = wait_until(lambda: set(psutil.Process(process.pid).children()) - {app})
    wait_until(lambda: witness.name() == "sh")
    witness.suspend()
    wait_until(lambda: witness.status() == psutil.STATUS_STOPPED)
    os.killpg(process.pid, signal.SIGUSR1)
    time.sleep(0.4)
    witness.resume()
    assert process.communicate()[0] == f"{signal.SIGUSR1.value}\n"


def test_sigterm_is_followed_by_sigkill_after_the_grace(start):
    process, app = start(COUNTER + "    time.sleep(60)", "--grace", "0.2")
    process.terminate()
    assert process.wait(20) == 128 + signal.SIGKILL
    assert is_gone(app)


def test_the_command_outlives_a_killed_looptop(start):
    process, app = start(COUNTER)
    process.kill()
    process.wait()
    app.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == f"{signal.SIGUSR1.value}\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda n: n.name)
def test_the_demo_serves_http_and_ends_with_looptop(spawn, number):
    process = spawn([*LOOPTOP, "demo"])
    url = next(word for word in process.stderr.readline().split() if word.startswith("http://127.0.0.1:"))
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        assert b"answered" in answer.read()
    family = wait_until(lambda: len(found := psutil.Process(process.pid).children(recursive=True)) >= 2 and found)
    process.send_signal(number)
    wait_until(lambda: all(map(is_gone, family)))


# It stands in for an agent that holds seven requests back until it is asked for them.
HOLDS_COUNTS = """
    import json, socket
    from looptop_agent.settings import AgentSettings
    (link := socket.socket(socket.AF_UNIX)).connect(AgentSettings.from_environment(os.environ).launcher)
    def send(**message): link.sendall(json.dumps(message).encode() + b"\\n")
    since = time.monotonic() * 1000
    send(type="hello", protocol=1, pid=os.getpid(), at=since, language="python", features=["routes"])
    send(type="loop", loop=1, since=since, thread="main", runtime="asyncio")
    send(type="dozed", loop=1, since=since, at=since, quiet=10_000)
    print(os.getpid(), flush=True)
    for line in link.makefile():
        if json.loads(line)["type"] == "flush":
            counts = [{"route": "GET /", "requests": 7}]
            send(type="routes", loop=1, since=since, at=time.monotonic() * 1000, routes=counts)
            send(type="flushed")
            time.sleep(60)
"""


@pytest.mark.parametrize("ending", ["SIGTERM", "--duration"])
def test_the_last_route_counts_are_fetched_before_the_command_is_ended(start, tmp_path, ending):
    flags = "--report", tmp_path / "r.json", "--listen", (port := free_port())
    process, _ = start(HOLDS_COUNTS, *flags, *(["--duration", "2"] if ending == "--duration" else []))
    if ending == "SIGTERM":
        wait_until(lambda: get(port, "/healthz")[0] == 200)
        process.terminate()
    process.wait(20)
    (loop,) = json.loads((tmp_path / "r.json").read_text())["loops"]
    assert [(each["route"], each["requests"]) for each in loop["routes"]] == [("GET /", 7)]
