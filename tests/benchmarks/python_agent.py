"""What the Python agent costs a stall, and a process that never runs a loop."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from looptop.control.environment import with_agent
from looptop_agent.settings import AgentSettings
from tests.benchmarks._measure import show
from tests.support.processes import LOOPTOP, RawReader, write_program

IDLE = "async def main():\n print(os.getpid(), flush=True); await asyncio.sleep(600)\nrun(main())"
# The machine's speed swings too much to time fixed work. So the loop adds up the moments when it was not running.
STALL = """
    async def main():
        await asyncio.sleep(0.3)
        clock, lost = time.perf_counter, 0
        began = last = clock()
        while last - began < float(sys.argv[1]):
            now = clock()
            if now - last > 5e-6:
                lost += now - last
            last = now
        print(lost / (last - began) * 100)
    run(main())
"""


def samples_of_a_healthy_loop(program):
    with subprocess.Popen([sys.executable, program], stdout=subprocess.PIPE, env=with_agent(AgentSettings())) as run:
        with RawReader(Path(os.environ["LOOPTOP_DIR"], f"{run.pid}.sock")) as reader:
            reader.until("beats", lambda _: sum(len(each.get("beats", ())) for each in reader.seen) >= 500)
        run.kill()
    late = sum(gap >= 35 for each in reader.seen for gap, _ in each.get("beats", ()))
    samples = sum(each["type"] == "sample" for each in reader.seen)
    print(f"healthy loop: {samples} stack samples in 500 heartbeats, of which {late} were late")


def start_up_ms(environment):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], env=environment, check=True)
    return (time.perf_counter() - began) * 1000


def main():
    watched = [*LOOPTOP, "run", "--"]
    with tempfile.TemporaryDirectory() as folder:
        samples_of_a_healthy_loop(write_program(folder, IDLE))
        program = write_program(folder, STALL)
        for seconds in ("0.2", "1.5"):

            def lost(prefix, seconds=seconds):
                return float(
                    subprocess.check_output([*prefix, sys.executable, program, seconds], stderr=subprocess.DEVNULL)
                )

            show(
                f"a computing stall of {seconds} s is longer by", [lost(watched) - lost([]) for _ in range(15)], "%", 2
            )
    on, off = with_agent(AgentSettings()), dict(os.environ)
    added = [(start_up_ms(on) - start_up_ms(off) - start_up_ms(off) + start_up_ms(on)) / 2 for _ in range(40)]
    show("start-up added to a Python with no loop", added, "ms", 2)
