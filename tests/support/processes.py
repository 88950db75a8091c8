"""Runs looptop and small programs for real."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
LOOPTOP = [sys.executable, "-m", "looptop"]
# What a noisy machine may add to any run.
NOISE = ("starved", "suspended", "unknown")

_PRELUDE = """\
import asyncio, os, sys, threading, time
def run(main, runtime={runtime!r}):
    return __import__(runtime).run(main)
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: pass  # spin
"""


def wait_until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def unless_starved(cause, stall):
    """Many short callbacks that get under a quarter of a core are rightly put down to the host."""
    return "starved" if cause == "saturation" and stall["cpu_ms"] < stall["duration_ms"] / 4 else cause


def is_gone(process: psutil.Process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def write_program(folder, source, runtime="asyncio", name="program.py"):
    """The source may use run(coroutine), spin(seconds), and asyncio, os, sys, threading and time."""
    path = Path(folder, name)
    path.write_text(_PRELUDE.format(runtime=runtime) + textwrap.dedent(source))
    return path


def with_agent_importable():
    """An environment in which any Python can import looptop_agent."""
    return os.environ | {"PYTHONPATH": str(ROOT / "tui")}


def marked_line(path, mark="blame"):
    lines = enumerate(Path(path).read_text().split("\n"), 1)
    return next(number for number, text in lines if text.endswith((f"# {mark}", f"// {mark}")))


def looptop(*arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": 90} | options
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([*LOOPTOP, *map(str, arguments)], check=False, **options)


def assert_one_sentence(done, status, *words):
    assert done.returncode == status, done.stderr
    assert done.stderr.count("\n") == 1, done.stderr
    assert all(word in done.stderr for word in words), done.stderr


@dataclass
class Watched:
    status: int
    stdout: str
    stderr: str
    report: dict

    @property
    def loop(self):
        (loop,) = self.report["loops"]
        return loop

    @property
    def longest(self):
        """Of the program's own stalls, if it has any: a noisy machine may add a longer one."""
        stalls = (stall for loop in self.report["loops"] for stall in loop["stalls"])
        return max(stalls, key=lambda stall: (stall["cause"] not in NOISE, stall["duration_ms"]))

    @property
    def rules(self):
        return {finding["rule"] for loop in self.report["loops"] for finding in loop["findings"]}


def watch(folder, *command, flags=(), **options):
    """Run a command under `looptop run`, and read its report."""
    report = Path(folder, "report.json")
    done = looptop("run", "--report", report, *flags, "--", *command, **options)
    assert report.exists(), done.stderr
    return Watched(done.returncode, done.stdout, done.stderr, json.loads(report.read_text()))


class RawReader:
    """Reads an agent's socket with none of looptop's own code."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        wait_until(lambda: self.socket.connect_ex(str(path)) == 0)
        self.socket.settimeout(20)
        self._lines = self.socket.makefile("rb")
        self.seen = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lines.close()
        self.socket.close()

    def __iter__(self):
        for line in self._lines:
            self.seen.append(json.loads(line))
            yield self.seen[-1]

    def send(self, **command):
        self.socket.sendall(json.dumps(command).encode() + b"\n")

    def until(self, kind, condition=lambda message: True):
        deadline = time.monotonic() + 30
        for message in self:
            if message["type"] == kind and condition(message):
                return message
            assert time.monotonic() < deadline, f"no {kind} message came"
        raise AssertionError(f"the agent hung up before a {kind} message")
