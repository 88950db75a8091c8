import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

# More interpreters for the agent's tests, each with uvloop installed. CI names the oldest and the newest.
PYTHONS = [sys.executable, *filter(None, os.environ.get("LOOPTOP_TEST_PYTHONS", "").split(os.pathsep))]


def pytest_configure():
    """A run in the background, or under nohup, ignores signals. Its programs would inherit that, but not a handler."""
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI a skip is a failure, unless its reason starts with "privilege:"."""
    report = yield
    if report.skipped and os.environ.get("CI") and "privilege:" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"A test may not skip in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def socket_folder(monkeypatch):
    """Each test has its own, with a path that is short enough for a socket."""
    folder = Path(tempfile.mkdtemp(prefix="lt-", dir="/tmp"))
    monkeypatch.setenv("LOOPTOP_DIR", str(folder))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(params=PYTHONS, ids=lambda path: "python" if path == sys.executable else Path(path).parents[1].name)
def python(request):
    return request.param


@pytest.fixture(params=["asyncio", "uvloop"])
def runtime(request):
    return request.param


@pytest.fixture
def spawn():
    """Like Popen, with text pipes. Whatever is left at the end of the test is killed, with its children."""
    started = []

    def start(command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([str(word) for word in command], **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
                with suppress(psutil.Error):
                    child.kill()
        process.kill()
        process.wait()
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            with suppress(OSError):
                pipe.close()
