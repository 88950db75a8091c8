"""Runs tests/programs/torture.py with an agent, while readers come and go."""

import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from looptop.control.environment import with_agent
from looptop_agent.settings import AgentSettings
from tests.support.processes import ROOT, RawReader

_PY_SPY = Path(sys.executable).with_name("py-spy")
_GRACE_S = 100  # beyond its time, before the program counts as hung


def harm_done(python, runtime, seconds):
    """Gives a list of all that went wrong, in the program or in the agent, and the number of stack samples."""
    heard, failures = Counter(), set()
    with tempfile.TemporaryDirectory(prefix="lt-", dir="/tmp") as folder:
        environment = with_agent(AgentSettings()) | {"LOOPTOP_DIR": folder}
        command = [python, ROOT / "tests/programs/torture.py", runtime, str(seconds)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=environment, **pipes) as app:
            readers = threading.Thread(target=_read, args=[app, Path(folder, f"{app.pid}.sock"), heard, failures])
            readers.start()
            try:
                output, _ = app.communicate(timeout=seconds + _GRACE_S)
            except subprocess.TimeoutExpired:
                output = "it hung\n" + _stacks(app.pid)
            finally:
                app.kill()
        readers.join()
    harm = [*failures, *output.splitlines()]
    if app.returncode:
        harm.append(f"status {app.returncode}")
    if not heard["sample"]:
        harm.append("the agent took no sample")
    if not heard["routes"]:
        harm.append("the agent counted no request")
    return harm, heard["sample"]


def _stacks(pid):
    return subprocess.run([_PY_SPY, "dump", "--pid", str(pid)], capture_output=True, text=True, check=False).stdout


def _read(app, path, heard, failures):
    chance = random.Random(1)
    while app.returncode is None:
        if not path.exists():
            time.sleep(0.02)
            continue
        with suppress(OSError, ValueError, AssertionError), RawReader(path) as reader:  # the program may end meanwhile
            reader.send(type="threshold", ms=1)
            reader.send(type="detail", level=chance.choice(["full", "full", "auto"]), doze=True)
            end = time.monotonic() + chance.uniform(1, 4)
            for message in reader:
                heard[message["type"]] += 1
                if message.get("failed"):
                    failures.add(message["reason"])
                if chance.random() < 0.001:
                    reader.send(type="flush")
                if time.monotonic() > end:
                    break
                reader.seen.clear()
