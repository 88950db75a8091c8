"""A program that is hard on the Python agent must notice nothing under its hardest sampling.

TORTURE_SECONDS is the time for each Python, 600 by default, of which uvloop gets a third. TORTURE_PYTHONS lists their
paths as PATH does. By default they are all those that the tests use.
"""

import os
import subprocess
import sys

from tests.conftest import PYTHONS
from tests.support.torture import harm_done
from tests.support.versions import MORE_PYTHONS


def main():
    seconds = float(os.environ.get("TORTURE_SECONDS", 600))
    harmed = []
    for python in os.environ.get("TORTURE_PYTHONS", os.pathsep.join([*PYTHONS, *MORE_PYTHONS])).split(os.pathsep):
        version = subprocess.check_output([python, "--version"], text=True).strip()
        for runtime, share in ("asyncio", 2 / 3), ("uvloop", 1 / 3):
            harm, samples = harm_done(python, runtime, seconds * share)
            print(f"{version}, {runtime}: {seconds * share:.0f} s and {samples:,} samples:", *harm or ["no change"])
            harmed += [version] * bool(harm)
    if harmed:
        sys.exit(f"The agent harmed the program, or failed, on {', '.join(dict.fromkeys(harmed))}.")
