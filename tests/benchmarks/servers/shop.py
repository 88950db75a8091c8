"""python shop.py AWAIT_MS WORK BLOCK_MS JOB: prints its port, and serves until it is ended."""

import asyncio
import random
import socket
import sys
import time

from aiohttp import web

AWAIT_MS, WORK, BLOCK_MS, JOB = map(float, sys.argv[1:])


def about(amount):
    return amount * random.uniform(0.8, 1.2)


async def feed(_request):
    await asyncio.sleep(about(AWAIT_MS) / 1000)
    return web.Response()


async def rank(_request):
    sum(i * i for i in range(int(about(WORK) * 100_000)))
    return web.Response()


def fetch_rates():
    time.sleep(about(BLOCK_MS) / 1000)


def rebuild_index():
    sum(i * i for i in range(int(about(JOB) * 1_500_000)))


async def now_and_then(work):
    while True:
        await asyncio.sleep(random.uniform(0.5, 1.5))
        work()


async def main():
    app = web.Application()
    app.add_routes([web.get("/feed", feed), web.get("/rank", rank)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener).start()
    print(listener.getsockname()[1], flush=True)
    await asyncio.gather(now_and_then(fetch_rates), now_and_then(rebuild_index))


asyncio.run(main())
