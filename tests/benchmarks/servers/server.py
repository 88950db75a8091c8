"""python server.py APP [PEER]: prints its port, and serves until its input ends."""

import asyncio
import contextlib
import logging
import socket
import sys

ORDER = {"id": 7, "items": [{"name": "tea", "count": 2}]}
TURNS = 100


async def serve_aiohttp(listener, turns=0):
    from aiohttp import web

    async def answer(_request):
        for _ in range(turns):
            await asyncio.sleep(0)
        return web.json_response({"order": ORDER})

    app = web.Application()
    app.router.add_get("/", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener).start()


async def serve_fastapi(listener):
    import fastapi
    import uvicorn

    app = fastapi.FastAPI()

    @app.get("/")
    async def answer():
        return {"order": ORDER}

    await uvicorn.Server(uvicorn.Config(app, log_level="error")).serve([listener])


def tick():
    asyncio.get_running_loop().call_later(0.01, tick)


def start_peer(peer):
    if peer == "timer":
        tick()
    elif peer == "debug mode":
        asyncio.get_running_loop().set_debug(True)
        logging.getLogger("asyncio").addHandler(logging.NullHandler())
    elif peer == "aiocop":
        import aiocop

        aiocop.patch_audit_functions()
        aiocop.start_blocking_io_detection()
        aiocop.detect_slow_tasks(threshold_ms=50, on_slow_task=lambda _: None)
        aiocop.activate()
    elif peer == "pyleak":
        import pyleak

        logging.disable()  # the server waits for its turns, and pyleak would log that
        # Its default of 50 ms between checks would miss many stalls of 50 ms.
        return pyleak.no_event_loop_blocking(action="log", threshold=0.05, check_interval=0.01)
    return contextlib.nullcontext()


async def main(app, peer=None):
    listener = socket.create_server(("127.0.0.1", 0))
    async with start_peer(peer):
        serving = serve_fastapi(listener) if app == "fastapi" else serve_aiohttp(listener, TURNS * (app == "callbacks"))
        task = asyncio.create_task(serving)
        await asyncio.sleep(0)  # the task imports its framework
        print(listener.getsockname()[1], flush=True)
        ended = asyncio.Event()
        asyncio.get_running_loop().add_reader(sys.stdin, ended.set)
        await ended.wait()
        task.cancel()


runtime = __import__("uvloop") if sys.argv[1] == "fastapi" else asyncio
runtime.run(main(*sys.argv[1:]))
