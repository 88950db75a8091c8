"""What the Python agent costs an idle loop, a stall, and a process that never runs a loop."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from looptop.control.environment import with_agent
from looptop_agent.settings import Settings
from tests.benchmarks._measure import percent_of_a_core, show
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


def idle(program, prefix):
    with subprocess.Popen([*prefix, sys.executable, program], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        pid = int(run.stdout.readline())
        time.sleep(1)
        cpu = percent_of_a_core(pid, lambda: time.sleep(4))
        memory = psutil.Process(pid).memory_info().rss / 2**20
        run.terminate()
    return cpu, memory


def samples_of_a_healthy_loop(program):
    with subprocess.Popen([sys.executable, program], stdout=subprocess.PIPE, env=with_agent(Settings())) as run:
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
        for runtime in ("asyncio", "uvloop"):
            program = write_program(folder, IDLE, runtime)
            rounds = [(idle(program, []), idle(program, watched)) for _ in range(2)]
            show(f"idle agent CPU, {runtime}", [on[0] - off[0] for off, on in rounds], "%", 2)
            show(f"agent memory, {runtime}", [on[1] - off[1] for off, on in rounds], "MB")
        samples_of_a_healthy_loop(program)
        program = write_program(folder, STALL)
        for seconds in ("0.2", "1.5"):

            def lost(prefix, seconds=seconds):
                return float(
                    subprocess.check_output([*prefix, sys.executable, program, seconds], stderr=subprocess.DEVNULL)
                )

            show(f"a computing stall of {seconds} s is longer by", [lost(watched) - lost([]) for _ in range(5)], "%", 2)
    on, off = with_agent(Settings()), dict(os.environ)
    added = [(start_up_ms(on) - start_up_ms(off) - start_up_ms(off) + start_up_ms(on)) / 2 for _ in range(40)]
    show("start-up added to a Python with no loop", added, "ms", 2)
