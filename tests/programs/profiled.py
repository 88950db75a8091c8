"""Handlers that compute, call C and sleep, each timed by its own stopwatch: python profiled.py RUNTIME PLACE SECONDS.

PLACE is `main` or `thread`. It prints the seconds that each took, as JSON.
"""

import asyncio
import hashlib
import json
import socket
import sys
import threading
import time

DOCUMENT = json.dumps([{"id": number, "name": "lamp"} for number in range(4000)])
BLOCK = bytes(1_000_000)
block = time.sleep  # before gevent patches it


def compute():
    total = 0
    for number in range(60_000):
        total += number * number


def parse():
    json.loads(DOCUMENT)  # holds the GIL


def digest():
    hashlib.md5(BLOCK)  # lets go of it


def query():
    block(0.002)


def tiny():
    for _ in range(5000):
        pass


HANDLERS = compute, parse, digest, query, tiny
spent = dict.fromkeys((handler.__name__ for handler in HANDLERS), 0.0)
near, far = socket.socketpair()


def requests(seconds):
    """Yields how long to be idle after each."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for handler in HANDLERS:
            began = time.perf_counter()
            handler()
            spent[handler.__name__] += time.perf_counter() - began
            near.send(b"x")
            far.recv(1)
            yield 0.002 if handler is tiny else 0


async def serve(sleep, seconds):
    for idle_s in requests(seconds):
        await sleep(idle_s)


def main(runtime, seconds):
    library = __import__(runtime)
    if runtime == "gevent":
        library.spawn(lambda: [library.sleep(idle_s or 1e-6) for idle_s in requests(seconds)]).get()
    elif runtime == "trio":
        library.run(serve, library.sleep, seconds)
    else:
        library.run(serve(asyncio.sleep, seconds))
    print(json.dumps(spent))


if __name__ == "__main__":
    arguments = sys.argv[1], float(sys.argv[3])
    if sys.argv[2] == "thread":
        (thread := threading.Thread(target=main, args=arguments)).start()
        thread.join()
    else:
        main(*arguments)
