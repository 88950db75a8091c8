"""The demo's HTTP server, on uvicorn: python _server.py RUNTIME FD, where FD is a socket that already listens.

The agent runs scenarios on its loop, as in any other service. Here they are also served as real requests, which the
server sends to itself, so that they have routes.
"""

import asyncio
import ctypes
import os
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

import uvicorn

from looptop_agent.frameworks.http import HttpRequest
from looptop_agent.lab import Handler, Lab
from looptop_agent.request import current

PR_SET_PDEATHSIG = 1
KEEP_ALIVE_S = 3600  # the load's idle connections must not be closed under it
PAGES = "/products", "/carts", "/users", "/reports"  # those that the demo requests; any path gets the same answer
HEAD = {"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/plain")]}


class Job(NamedTuple):
    handler: Handler
    streams: bool  # the response's headers are sent before the handler runs
    outcome: asyncio.Future[Any]


jobs: dict[bytes, Job] = {}  # by the token in the request's query
connecting: set[asyncio.Task[Any]] = set()


async def app(scope: Any, _receive: Any, send: Any) -> None:
    job = jobs.pop(scope["query_string"], None)
    name_route(scope["path"], is_job=job is not None)
    if job and job.streams:
        await send(HEAD)
    if job and not job.outcome.done():
        await do(job)
    body = f"The loop of process {os.getpid()} answered at {time.strftime('%X')}.\n".encode()
    if not (job and job.streams):
        await send(HEAD | {"headers": [(b"content-type", b"text/plain"), (b"content-length", b"%d" % len(body))]})
    await send({"type": "http.response.body", "body": body})


def name_route(path: str, is_job: bool) -> None:
    """Names the route as a router would. The agent cannot infer it: once installed, this file counts as a library."""
    page = "/" + path[1:].partition("/")[0]
    if isinstance(request := current.get(), HttpRequest) and (is_job or page in PAGES):
        request.route_to(path if is_job or path == page else page + "/{id}")


async def do(job: Job) -> None:
    task, outcome = asyncio.current_task(), job.outcome
    assert task
    outcome.add_done_callback(cancel := lambda _: task.cancel())
    try:
        result, error = await job.handler(), None
    except (Exception, asyncio.CancelledError) as raised:
        result, error = None, raised
    outcome.remove_done_callback(cancel)
    if not outcome.done():
        outcome.set_exception(error) if error else outcome.set_result(result)


class Client(asyncio.Protocol):
    def __init__(self, request: str) -> None:
        self.request = request

    def connection_made(self, transport: Any) -> None:
        transport.write(self.request.encode())


def request_self(path: str, handler: Handler, streams: bool) -> asyncio.Future[Any]:
    loop, token = asyncio.get_running_loop(), secrets.token_hex(8)
    job = jobs[token.encode()] = Job(handler, streams, loop.create_future())
    request = f"GET {quote(path)}?{token} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"

    def connected(task: asyncio.Task[Any]) -> None:
        connecting.discard(task)
        if (error := task.exception()) and jobs.pop(token.encode(), None) and not job.outcome.done():
            job.outcome.set_exception(error)

    connecting.add(task := loop.create_task(loop.create_connection(lambda: Client(request), *own.getsockname())))
    task.add_done_callback(connected)
    return job.outcome


class Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # SIGTERM must end it even while a scenario holds the loop


def end_with_looptop() -> None:
    """Exits when looptop does, which closes our stdin. On Linux the kernel also kills us, in case we are stuck."""

    def wait() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=wait, name="lifeline", daemon=True).start()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


if __name__ == "__main__":
    end_with_looptop()
    runtime, fd = sys.argv[1:]
    shared = socket.socket(fileno=int(fd))
    own = socket.create_server(("127.0.0.1", 0))  # another worker might accept a connection to the shared one
    Lab.demo_server = request_self
    config = uvicorn.Config(
        app, ws="none", lifespan="off", log_level="warning", workers=1, timeout_keep_alive=KEEP_ALIVE_S
    )
    config.load()
    # In one write, so that the lines of workers that start together do not mix.
    print("Serving on http://{}:{}/\n".format(*shared.getsockname()), end="", flush=True)
    main = Server(config).serve([shared, own])
    if runtime == "uvloop":
        import uvloop

        uvloop.run(main)
    else:
        asyncio.run(main)
