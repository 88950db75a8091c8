"""One route whose functions time themselves. With PYINSTRUMENT, each request is also profiled in its async mode."""

import os
import random
import time
from collections import Counter
from contextlib import contextmanager

import anyio
import anyio.to_thread
from fastapi import FastAPI

app, asked, spent, profiled = FastAPI(), Counter(), Counter(), Counter()
sessions = []


@contextmanager
def timed(name, seconds):
    began = time.perf_counter()
    yield seconds
    asked[name] += seconds * 1000
    spent[name] += time.perf_counter() - began


async def stock():
    with timed("stock", random.uniform(0.02, 0.1)) as seconds:
        await anyio.sleep(seconds)


async def rates():
    with timed("rates", random.uniform(0.05, 0.25)) as seconds:
        await anyio.sleep(seconds)


def taxes():
    with timed("taxes", 0.04) as seconds:
        time.sleep(seconds)


def render():
    with timed("render", 0.025) as seconds:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass


@app.get("/order")
async def order():
    await stock()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(rates)
    await anyio.to_thread.run_sync(taxes)
    render()


@app.get("/truth")
async def truth():
    # Only now that no profiler runs: another request's would sample this work, and so make more of it, without end.
    while sessions:
        add_up(sessions.pop().root_frame())
    return {"asked": asked, "spent": spent, "profiled": profiled}


@app.middleware("http")
async def profiling(request, call_next):
    if not os.environ.get("PYINSTRUMENT") or request.url.path != "/order":
        return await call_next(request)
    from pyinstrument import Profiler

    with Profiler(async_mode="enabled") as profiler:
        response = await call_next(request)
    sessions.append(profiler.last_session)
    return response


def add_up(frame):
    if frame.function in ("stock", "rates", "taxes", "render") or not frame.children:
        profiled[frame.function] += frame.time
    else:
        for child in frame.children:
            add_up(child)
