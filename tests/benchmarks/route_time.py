"""A route's time by line, beside pyinstrument's async mode: how far each is from the truth."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from tests.benchmarks._measure import show
from tests.support.node import NODES, with_node
from tests.support.processes import LOOPTOP, free_port, wait_until
from tests.support.services import get

SECONDS, A_SECOND, RUNS = 10, 10, 3
SERVERS = Path(__file__).with_name("servers")
UVICORN = "-m uvicorn order:app --log-level error --port {} --loop "
PYTHONS = {
    "asyncio": UVICORN + "asyncio",
    "uvloop": UVICORN + "uvloop",
    "trio": "-m hypercorn order:app --bind 127.0.0.1:{} --workers 0 -k trio",
}


def worst_error(truth, times):
    """In points. The time that is given to no timed function counts against the others' shares."""
    return max(abs(times[name] / times.total() - ms / sum(truth.values())) for name, ms in truth.items()) * 100


def serve(command, environment):
    port = free_port()
    words = [str(word).replace("{}", str(port)) for word in command]
    with subprocess.Popen(words, cwd=SERVERS, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: get(port, "/truth"), timeout=60)
            clients = [threading.Thread(target=get, args=[port, "/order"]) for _ in range(SECONDS * A_SECOND)]
            for client in clients:
                client.start()
                time.sleep(1 / A_SECOND)
            for client in clients:
                client.join()
            return json.loads(get(port, "/truth"))
        finally:
            server.terminate()


def looptops_error(command, environment):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        truth = serve([*LOOPTOP, "run", "--report", report, "--", *command], environment)["asked"]
        (route,) = (each for each in json.loads(report.read_text())["routes"] if each["route"] == "GET /order")
    times = Counter()
    for part in route["time"]:
        times["delayed" if part["kind"] == "delayed" else part["site"] and part["site"]["function"]] += part["ms"]
    # What a request takes beyond the times that it asked for is its wait for the loop, while others render.
    delayed = route["latency_ms"]["mean"] * route["requests"] - sum(truth.values())
    return worst_error(truth | {"delayed": delayed}, times)


def pyinstruments_error():
    """It has no part for a delay, so its truth is the functions' stopwatches, which include that."""
    answer = serve([sys.executable, *PYTHONS["asyncio"].split()], os.environ | {"PYINSTRUMENT": "1"})
    return worst_error(answer["spent"], Counter(answer["profiled"]))


def main():
    programs = {name: ([sys.executable, *words.split()], os.environ) for name, words in PYTHONS.items()}
    for node in filter(None, NODES):
        version = subprocess.check_output([node, "--version"], text=True).strip()
        programs[f"Node.js {version}"] = [node, "order.js", "{}"], with_node(node)
    for name, program in programs.items():
        show(f"{name}: worst error", [looptops_error(*program) for _ in range(RUNS)], "pts")
    if find_spec("pyinstrument"):
        show("pyinstrument, on asyncio: worst error", [pyinstruments_error() for _ in range(RUNS)], "pts")
    else:
        print("pyinstrument is not installed: pip install pyinstrument")
