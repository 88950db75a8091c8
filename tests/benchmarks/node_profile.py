"""The Node.js profile beside `node --cpu-prof`: its worst error in a share after 10 s. ROUNDS=3 repeats it."""

import json
import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from tests.benchmarks._measure import show
from tests.benchmarks._servers import FULL, LEVELS, SERVERS, WATCHED
from tests.support.node import write_script
from tests.support.processes import watch

MIX = SERVERS / "mix.js"
SECONDS = "10"
V8 = "node --cpu-prof"
PAUSES = """
    const handle = process[Symbol.for("looptop.agent")], { sample } = handle, pauses = [];
    handle.sample = () => { const began = performance.now(); sample(); pauses.push(performance.now() - began); };
    later(async () => {
      for (; pauses.length < 500; await sleep(0)) spin(5);
      console.log(JSON.stringify(pauses));
    });
"""


def by_looptop(folder, level):
    watched = watch(folder, "node", MIX, SECONDS, flags=["--detail", level])
    found = Counter()
    for line in watched.loop["profile"]["lines"]:
        found[line["site"]["function"]] += line["share"]
    return found, json.loads(watched.stdout)


def by_v8(folder):
    """As looptop does, a sample goes to the innermost function of the program's own."""
    output = subprocess.check_output(["node", "--cpu-prof", "--cpu-prof-name=mix.json", MIX, SECONDS], cwd=folder)
    profile = json.loads(Path(folder, "mix.json").read_text())
    sites = {}
    for node in profile["nodes"]:  # a caller comes before those that it calls
        frame = node["callFrame"]
        if frame["url"] == MIX.as_uri() or node["id"] not in sites or sites[node["id"]] == "(root)":
            sites[node["id"]] = frame["functionName"]
        sites |= dict.fromkeys(node.get("children", ()), sites[node["id"]])
    found = Counter()
    for sample, microseconds in zip(profile["samples"], profile["timeDeltas"], strict=True):
        found[sites[sample]] += microseconds
    del found["(idle)"]
    return Counter({name: time / found.total() for name, time in found.items()}), json.loads(output)


def worst_error(found, truth):
    return max(abs(found[name] - share) for name, share in truth.items()) * 100


def main():
    rounds, tools = range(int(os.environ.get("ROUNDS", 1))), [WATCHED, FULL, V8]
    with tempfile.TemporaryDirectory() as folder:
        for tool in tools:
            runs = [by_v8(folder) if tool == V8 else by_looptop(folder, LEVELS[tool]) for _ in rounds]
            show(f"{tool}: worst error", [worst_error(*run) for run in runs], "pts")
        pauses = watch(folder, "node", write_script(folder, PAUSES), flags=["--detail", "full"]).stdout
        show("Time in the agent's code, for one sample", json.loads(pauses), "ms", 2)
