"""What the Node.js agent's census of waits costs, and how long it holds the loop."""

import json
import subprocess

from tests.benchmarks._servers import SERVERS

SECONDS = 12
LOADS = [("timers", 1000), ("timers", 100_000), ("requests", 1000), ("requests", 5000)]


def main():
    for kind, count in LOADS:
        command = ["node", SERVERS / "census.js", kind, str(count), str(SECONDS)]
        slices = sorted(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))
        share, p99 = sum(slices) / (SECONDS * 1000), slices[len(slices) * 99 // 100]
        print(f"{count:>7,} {kind:<9}{share:>6.2%} of a core. Slices: p99 {p99:.1f} ms, longest {slices[-1]:.1f} ms")
