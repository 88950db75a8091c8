"""What the Node.js agent costs: throughput on a loaded HTTP server, and CPU and memory when idle.

A bare server and a watched one take turns in short bursts, so that both meet the same noise. Several pairs are
started, since no two processes are compiled alike.
"""

import json
import os
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.node import AGENT
from tests.support.processes import wait_until

PROGRAMS = Path(__file__).with_name("node_programs")
PAIRS = 8
IDLE_S = 10


def read_to_end(connection):
    with connection:
        while connection.recv(65536):
            pass


@contextmanager
def server(watched):
    with tempfile.TemporaryDirectory() as folder:
        command = ["node", *(["--require", AGENT / "boot.js"] if watched else []), PROGRAMS / "server.js"]
        environment = os.environ | {"LOOPTOP_DIR": folder}
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            port = process.stdout.readline().decode().strip()
            if watched:
                reader = socket.socket(socket.AF_UNIX)
                wait_until(lambda: reader.connect_ex(f"{folder}/{process.pid}.sock") == 0)
                threading.Thread(target=read_to_end, args=[reader], daemon=True).start()
            yield psutil.Process(process.pid), port


def cpu_s(process):
    return time.clock_gettime((~process.pid << 3) | 2)  # the kernel's id for a process's CPU clock


def measure_idle():
    with server(False) as (bare, _), server(True) as (watched, _):
        time.sleep(IDLE_S)  # V8 is still compiling, and giving back the memory of start-up
        before = cpu_s(watched) - cpu_s(bare)
        time.sleep(IDLE_S)
        share = (cpu_s(watched) - cpu_s(bare) - before) / IDLE_S
        with_agent, without = watched.memory_full_info(), bare.memory_full_info()
    rss, private = (with_agent.rss - without.rss) / 2**20, (with_agent.uss - without.uss) / 2**20
    print(f"idle: {share:.2%} of a core, {rss:.1f} MB more resident, {private:.1f} MB more private")


def measure_loss():
    with server(False) as (_, bare), server(True) as (_, watched):
        done = subprocess.run(["node", PROGRAMS / "load.js", bare, watched], capture_output=True, check=True)
    rounds = json.loads(done.stdout)
    without, with_agent = (sum(rates) / len(rounds) for rates in zip(*rounds, strict=True))
    return 1 - with_agent / without, without


def main():
    print("Node.js", subprocess.check_output(["node", "--version"], text=True).strip())
    measure_idle()
    losses, rates = zip(*(measure_loss() for _ in range(PAIRS)), strict=True)
    error = statistics.stdev(losses) / PAIRS**0.5
    lost = f"{statistics.mean(losses):.1%} ± {error:.1%} (standard error of {PAIRS} pairs)"
    print(f"loaded: {lost} lost of {statistics.mean(rates):,.0f} requests a second")
