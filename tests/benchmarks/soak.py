"""Both agents, each with the real dashboard at 120×40, under a light fixed load with stalls.

It takes 30 minutes when named, and 30 seconds among the other benchmarks. SOAK_MINUTES sets another length.
"""

import os
import shutil
import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.benchmarks._measure import cpu_seconds
from tests.support.node import write_script
from tests.support.processes import LOOPTOP, free_port, write_program
from tests.support.terminal import Terminal

SLICES = 6
REQUESTS_A_SECOND = 20
STALL_EVERY = 40  # requests; the stalls take turns to wait and to compute
TAB_EVERY = 200

PYTHON_SERVER = """
    async def serve(reader, writer):
        async for line in reader:
            if line == b"wait\\n":
                time.sleep(0.12)
            elif line == b"compute\\n":
                spin(0.08)
            writer.write(await asyncio.to_thread(str(os.getpid()).encode) + b"\\n")
    async def main():
        await (await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]))).serve_forever()
    run(main())
"""
NODE_SERVER = """
    require("node:net").createServer((client) => {
      require("node:readline").createInterface(client).on("line", (line) => {
        if (line === "wait") pause(120);
        if (line === "compute") spin(80);
        client.write(`${process.pid}\\n`);
      });
    }).listen(Number(process.argv[2]), "127.0.0.1");
"""


def request(link, number):
    stall, rest = divmod(number, STALL_EVERY)
    link.write(b"plain\n" if rest else (b"wait\n", b"compute\n")[stall % 2])
    return int(link.readline())


def play(terminal, link, numbers):
    """The same requests and keys in every slice, so that the slices can be compared."""
    began = time.monotonic()
    for sent, number in enumerate(numbers, 1):
        request(link, number)
        if number % TAB_EVERY == 0:
            terminal.type("12"[number // TAB_EVERY % 2])
        terminal.watch_for(began + sent / REQUESTS_A_SECOND - time.monotonic())
        terminal.raw = b""


def soak(name, server, slice_s, folder):
    port, per_slice = free_port(), round(slice_s * REQUESTS_A_SECOND)
    with Terminal([*LOOPTOP, "run", "--", *server, port], env={"TMPDIR": folder}) as terminal:
        terminal.expect("♥")
        terminal.watch_for(1)
        with socket.create_connection(("127.0.0.1", port), timeout=60) as client, client.makefile("rwb", 0) as link:
            parts = {
                "app and agent": psutil.Process(request(link, 1)),
                "dashboard": psutil.Process(terminal.process.pid),
            }
            for index in range(SLICES):
                began, used = time.monotonic(), {part: cpu_seconds(process.pid) for part, process in parts.items()}
                play(terminal, link, range(index * per_slice, (index + 1) * per_slice))
                row = f"{name:<7}to minute {(index + 1) * slice_s / 60:4.1f}"
                for part, process in parts.items():
                    share = (cpu_seconds(process.pid) - used[part]) / (time.monotonic() - began)
                    row += (
                        f"   {part}: {process.memory_info().rss / 2**20:5.1f} MB {share:5.1%} {process.num_fds()} fds"
                    )
                print(row, flush=True)
        terminal.type("2")
        terminal.expect("blocking-call")  # it was still watching


def main():
    minutes = float(os.environ.get("SOAK_MINUTES") or (30 if "soak" in sys.argv else 0.5))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        servers = {"python": [sys.executable, write_program(folder, PYTHON_SERVER)]}
        if shutil.which("node"):
            servers["node"] = ["node", write_script(Path(folder), NODE_SERVER)]
        for run in [pool.submit(soak, *entry, minutes * 60 / SLICES, folder) for entry in servers.items()]:
            run.result()
