"""Real HTTP services that know nothing of looptop, and steady load for them."""

import http.client
import sys
import threading
import time
from pathlib import Path

from tests.support.processes import ROOT, free_port, wait_until

_FASTAPI = """\
import os, time
from fastapi import FastAPI
app = FastAPI()
@app.get("/")
async def index():
    return os.getpid()
@app.get("/slow")
async def slow():
    time.sleep(0.2)  # blame
    return os.getpid()
"""
_EXPRESS = """\
const app = require({express!r})();
app.get("/", (request, response) => response.send(String(process.pid)));
app.listen(Number(process.argv[2]), "127.0.0.1");
"""


def service_command(folder, kind, *more):
    """`kind` is asyncio or uvloop, for FastAPI on uvicorn, or express. Gives the command and its port."""
    port = free_port()
    if kind == "express":
        Path(folder, "app.js").write_text(_EXPRESS.format(express=str(ROOT / "node_modules/express")))
        return ["node", "--inspect-port=0", *more, str(Path(folder, "app.js")), str(port)], port
    Path(folder, "app.py").write_text(_FASTAPI)
    options = "--app-dir", str(folder), "--port", str(port), "--loop", kind, "--log-level", "warning"
    return [sys.executable, "-m", "uvicorn", "app:app", *options, *more], port


def get(port, path="/"):
    """The body, or None if the request failed."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    try:
        connection.request("GET", path)
        answer = connection.getresponse()
        return answer.read() if answer.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


class Load:
    """One request after another, for as long as it is entered."""

    def __init__(self, port, path="/", pause_s=0.002):
        wait_until(lambda: get(port), timeout=60)
        self.answered = self.failed = 0
        self.gaps = []  # when each request ended, and how long it took
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(port, path, pause_s))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _run(self, port, path, pause_s):
        while not self._stopping.wait(pause_s):
            began = time.monotonic()
            ok = get(port, path) is not None
            self.gaps.append((time.monotonic(), time.monotonic() - began))
            self.answered, self.failed = self.answered + ok, self.failed + (not ok)
