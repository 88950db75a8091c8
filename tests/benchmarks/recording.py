"""The size of a long recording, and the time and memory that it takes to open.

A real run of 20 s is recorded and laid end to end. That is longer than gzip's window, so repeating it saves no bytes.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from looptop.model.events import Connected, Disconnected, Finished, Heard, SourceRead
from looptop.recording.format import Member, encode_lines, whole_member
from looptop.recording.recorder import MEMBER_BYTES, WRITE_EVERY_S
from looptop.wire.messages import Beats, Loop
from tests.benchmarks._servers import WATCHED, serving
from tests.support.processes import LOOPTOP, looptop, write_program
from tests.support.recordings import read_events

SERVICE = """
    import random
    async def serve():
        while True:
            await asyncio.sleep(random.expovariate(1 / 0.02))
            spin(random.expovariate(1 / 0.001))
    async def main():
        clients = [asyncio.create_task(serve()) for _ in range(5)]
        every = int(sys.argv[1])
        for _ in range(20 // every):
            await asyncio.sleep(every / 2)
            time.sleep(0.2)
            await asyncio.sleep(every / 2 - 0.2)
    run(main())
"""
NODE_SERVICE = """
    const spin = (ms) => { for (const end = performance.now() + ms; performance.now() < end; ); };
    setInterval(() => spin(Math.random() * 2), 4);
    setTimeout(() => setInterval(spin, 10000, 200) && spin(200), 5000);
    setTimeout(process.exit, 20000);
"""


def shifted(item, by):
    changes = {name: round(getattr(item, name) + by, 2) for name in ("at", "since") if hasattr(item, name)}
    if isinstance(item, Heard):
        changes["message"] = shifted(item.message, by)
    return replace(item, **changes)


def repeat(source, target, hours):
    header, events = read_events(source)
    beats = [event.message for event in events if isinstance(getattr(event, "message", None), Beats)]
    period = beats[-1].since + sum(gap for gap, _ in beats[-1].beats) - beats[0].since
    once = [e for e in events if isinstance(e, Connected | SourceRead) or isinstance(getattr(e, "message", 0), Loop)]
    again = [e for e in events if e not in once and not isinstance(e, Disconnected | Finished)]
    writes = [list(group) for _, group in groupby(again, lambda e: getattr(e, "at", 0) // (WRITE_EVERY_S * 1000))]
    with target.open("wb") as file:
        file.write(whole_member([header, *once]))
        member = Member()
        for turn in range(turns := round(hours * 3_600_000 / period)):
            for events in writes:
                file.write(member.add(encode_lines(shifted(event, turn * period) for event in events)))
                if member.expanded >= MEMBER_BYTES:
                    file.write(member.ending())
                    member = Member()
        file.write(member.ending() + whole_member([Finished(beats[0].since + turns * period)]))


def measure(*arguments):
    """Seconds from start to exit, and the peak of memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen([*LOOPTOP, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def record_saturated(language, app, path):
    with serving(language, app, WATCHED) as server:
        wrk = ["wrk", "-t1", "-c16", "-d60s", f"http://127.0.0.1:{server.port}/"]
        with subprocess.Popen(wrk, stdout=subprocess.DEVNULL) as load:
            try:
                time.sleep(4)
                looptop("attach", server.pid, "--duration", 20, "--record", path).check_returncode()
            finally:
                load.kill()


def show_long_run(name, real, hours):
    repeat(real, long := real.with_name("long.rec"), hours)
    print(f"{name}, {hours} h: {long.stat().st_size / 1e6:.1f} MB")
    for command in (["replay", long], ["report", long, "-o", long.with_suffix(".html")]):
        seconds, megabytes = measure(*command)
        print(f"  {command[0]}: {seconds:.1f} s, {megabytes:.0f} MB of memory", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        python, node = write_program(folder, SERVICE), Path(folder, "service.js")
        node.write_text(NODE_SERVICE)
        cases = [
            ("asyncio, a stall every 10 s", [sys.executable, python, 10], (1, 10)),
            ("asyncio, a stall every second", [sys.executable, python, 1], (1,)),
            ("node, a stall every 10 s", ["node", node], (1,)),
        ]
        for number, (name, program, lengths) in enumerate(cases):
            real = Path(folder, f"{number}.rec")
            looptop("run", "--record", real, "--", *program).check_returncode()
            for hours in lengths:
                show_long_run(name, real, hours)
        for language, app in (("python", "fastapi"), ("node", "express")):
            record_saturated(language, app, real := Path(folder, f"{app}.rec"))
            show_long_run(f"{app}, saturated and profiled", real, 1)
