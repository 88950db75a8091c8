"""Reads the Python agent's profile straight from its socket."""

import json
import os
import subprocess
from collections import Counter
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from looptop.control.environment import with_agent
from looptop_agent.settings import AgentSettings
from tests.support.processes import ROOT, RawReader

PROFILED = ROOT / "tests/programs/profiled.py"


def run_profiled(command, **detail):
    """Gives what the command printed, as JSON, and its profile messages."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=with_agent(AgentSettings())) as app:
        try:
            with RawReader(Path(os.environ["LOOPTOP_DIR"], f"{app.pid}.sock")) as reader:
                reader.send(type="detail", **{"level": "full"} | detail)
                profiles = [message for message in reader if message["type"] == "profile"]
            return json.loads(app.stdout.read()), profiles
        finally:
            app.kill()


@contextmanager
def profiling(python, runtime, place):
    """Gives the profile's windows of a busy program, which end after a minute, or if there is to be no profile."""
    command = [python, PROFILED, runtime, place, "60"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=with_agent(AgentSettings())) as app:
        try:
            with RawReader(Path(os.environ["LOOPTOP_DIR"], f"{app.pid}.sock")) as reader:
                reader.send(type="detail", level="full")
                messages = takewhile(lambda each: each.get("feature") != "profile", reader)
                yield (message for message in messages if message["type"] == "profile")
        finally:
            app.kill()


def time_by_function(profiles):
    """Milliseconds in each function, with what it called. Under None are those of the whole profile."""
    times = Counter()
    for profile in profiles:
        for numbers, ms, *_ in profile["stacks"]:
            for function in {None, *(profile["frames"][number][2] for number in numbers)}:
                times[function] += ms
    return times


def worst_error(truth, times, total):
    """In points, of the function whose share is furthest from its stopwatch's."""
    return max(abs(times[name] / total - spent / sum(truth.values())) for name, spent in truth.items()) * 100
