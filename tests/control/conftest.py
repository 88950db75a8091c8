import json
import os
import shutil
import subprocess
import threading
import time

import pytest

from tests.support.node import node
from tests.support.processes import LOOPTOP

__all__ = ["node"]

PATIENCE_S = 60


@pytest.fixture
def ptrace(spawn):
    if not shutil.which("gdb"):
        pytest.skip("gdb is not installed")
    try:
        os.close(os.open(f"/proc/{spawn(['sleep', '60']).pid}/mem", os.O_RDONLY))
        scope = open("/proc/sys/kernel/yama/ptrace_scope").read().strip()  # noqa: SIM115
    except FileNotFoundError:
        scope = "0"
    except PermissionError:
        scope = "3"
    if scope == "3" or (scope != "0" and os.geteuid()):
        pytest.skip("privilege: ptrace is denied")


@pytest.fixture
def root():
    if os.geteuid() or subprocess.run(["unshare", "-mpnf", "true"], check=False).returncode:
        pytest.skip("privilege: needs root, and new namespaces")


@pytest.fixture
def needs_node():
    if not shutil.which("node"):
        pytest.skip("Node.js is not installed")


class Attachment:
    """A headless `looptop attach`, which is left once the test has seen enough."""

    def __init__(self, process, report):
        self.process, self._report, self.said = process, report, ""

    def until_it_says(self, words):
        # Ending it makes the failure show what it did say, and its summary.
        deadline = time.monotonic() + PATIENCE_S
        (impatience := threading.Timer(PATIENCE_S, self.process.terminate)).start()
        try:
            for line in self.process.stderr:
                self.said += line
                if words in line and time.monotonic() < deadline:
                    return line
        finally:
            impatience.cancel()
        raise AssertionError(f"it never said {words!r}:\n{self.said}")

    def leave(self):
        self.process.terminate()
        self.said += self.process.stderr.read()
        assert self.process.wait() == 0, self.said
        return json.loads(self._report.read_text())["loops"]


@pytest.fixture
def attach(spawn, tmp_path):
    def start(pid, *flags):
        report = tmp_path / f"report-{len(list(tmp_path.iterdir()))}.json"
        return Attachment(spawn([*LOOPTOP, "attach", pid, "--report", report, *flags]), report)

    return start
