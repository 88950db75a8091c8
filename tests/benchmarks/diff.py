"""How often `looptop diff` calls two runs of one program the same, and a slower one worse, under random load."""

import random
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import combinations
from pathlib import Path

import msgspec

from looptop.model.diff.run import Run
from looptop.model.diff.verdict import compare_runs
from tests.support.node import write_script
from tests.support.processes import watch, write_program

RUNS = 6
PYTHON = """
import random
def fetch(): time.sleep(float(sys.argv[1]) * random.uniform(0.8, 1.2))
def rank(): sum(i * i for i in range(2_500_000))
def tick(): sum(i * i for i in range(100_000))
async def every(seconds, work):
    while True:
        await asyncio.sleep(seconds * random.uniform(0.5, 1.5))
        work()
async def main():
    await asyncio.wait([asyncio.create_task(every(*each)) for each in [(0.6, fetch), (0.7, rank), (0.02, tick)]])
run(main())
"""
NODE = """
const sum = (n) => { let total = 0; for (let i = 0; i < n; i++) total += Math.sqrt(i); return total; };
function fetch() { pause(process.argv[2] * 1000 * (0.8 + 0.4 * Math.random())); }
async function every(ms, work) { for (;;) { await sleep(ms * (0.5 + Math.random())); work(); } }
every(600, fetch); every(700, () => sum(6e7)); every(20, () => sum(2e6));
"""


def record(folder, command, chance):
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(chance.randint(0, 2))]
    try:
        return msgspec.convert(watch(folder, *command, flags=["--duration", chance.uniform(4, 6)]).report, Run)
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def main():
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        for command in ([sys.executable, write_program(folder, PYTHON)], ["node", write_script(folder, NODE)]):
            runs = [record(folder, [*command, 0.15], chance) for _ in range(RUNS)]
            slower = record(folder, [*command, 0.45], chance)
            same = [compare_runs(*pair) for pair in combinations(runs, 2)]
            worse = Counter(compare_runs(run, slower).verdict.value for run in runs)
            print(f"{Path(command[0]).name}: one program {dict(Counter(each.verdict.value for each in same))}")
            print(f"  with a wait three times as long {dict(worse)}")
            for reason, times in Counter(reason for each in same for reason in each.reasons).most_common():
                print(f"  {times} falsely: {reason}")
