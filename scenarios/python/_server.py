"""The demo's HTTP server: python _server.py RUNTIME FD, where FD is a socket that already listens.

It knows nothing of scenarios. The agent runs them on its loop, as it would in any other service.
"""

import asyncio
import ctypes
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

PR_SET_PDEATHSIG = 1


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError, ConnectionError):
        keep_alive = True
        while keep_alive:
            request = (await reader.readuntil(b"\r\n\r\n")).lower()
            keep_alive = b" http/1.1\r\n" in request and b"connection: close" not in request
            body = f"The loop of process {os.getpid()} answered at {time.strftime('%X')}.\n"
            head = f"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write((head if request.startswith(b"head ") else head + body).encode())
            await writer.drain()
    writer.close()


async def serve(listener: socket.socket) -> None:
    server = await asyncio.start_server(answer, sock=listener)
    host, port = listener.getsockname()
    print(f"Serving on http://{host}:{port}/", flush=True)
    await server.serve_forever()


def end_with_looptop() -> None:
    """looptop holds our stdin open for as long as it lives. On Linux the kernel helps, even if we are stuck."""

    def wait() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=wait, name="lifeline", daemon=True).start()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


if __name__ == "__main__":
    end_with_looptop()
    runtime, fd = sys.argv[1:]
    main = serve(socket.socket(fileno=int(fd)))
    if runtime == "uvloop":
        import uvloop

        uvloop.run(main)
    else:
        asyncio.run(main)
