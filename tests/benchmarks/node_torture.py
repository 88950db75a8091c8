"""A program that is hard on the Node.js agent must give the same output and status under its hardest sampling.

TORTURE_SECONDS is the time for each Node, 600 by default. TORTURE_NODES lists their paths as PATH does. By default they
are all those that the tests use.
"""

import os
import subprocess
import sys
import tempfile

from tests.support.node import NODES
from tests.support.node_torture import run_bare, run_tortured


def main():
    seconds = float(os.environ.get("TORTURE_SECONDS", 600))
    known = os.pathsep.join([*NODES, os.environ.get("LOOPTOP_TEST_MORE_NODES", "")])
    harmed = []
    for node in filter(None, os.environ.get("TORTURE_NODES", known).split(os.pathsep)):
        version = subprocess.check_output([node, "--version"], text=True).strip()
        with tempfile.TemporaryDirectory() as folder:
            bare = run_bare(node)
            tortured, samples, failures = run_tortured(node, folder, os.environ["LOOPTOP_DIR"], seconds)
        if tortured == bare and samples and not failures:
            print(f"{version}: nothing changed in {seconds:.0f} s and {samples:,} samples", flush=True)
            continue
        harmed.append(version)
        status, output, errors = tortured
        changed = sorted(set(output.splitlines()) ^ set(bare[1].splitlines()))
        print(
            f"{version}: status {status} after {samples:,} samples", *changed, *failures, errors, sep="\n", flush=True
        )
    if harmed:
        sys.exit(f"The agent harmed the program, or failed, on {', '.join(harmed)}.")
