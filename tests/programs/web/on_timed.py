"""Routes whose time is known. Those with no asyncio in them run on trio too."""

import asyncio
import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import anyio
import anyio.to_thread
import handlers
import httpx
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

app, one_thread, background = FastAPI(), ThreadPoolExecutor(1), set()
client, turns, kept = httpx.AsyncClient(trust_env=False), anyio.Semaphore(1), weakref.WeakSet()


@app.middleware("http")
async def passing(request, call_next):
    return await call_next(request)


async def nap(seconds):
    await anyio.sleep(seconds)  # nap


async def left():
    await anyio.sleep(0.2)  # left


async def right():
    await anyio.sleep(0.2)  # right


@app.get("/helper")
async def helper():
    await nap(0.3)  # long nap
    await nap(0.1)  # short nap


@app.get("/group")
async def group():
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(left)
        tasks.start_soon(right)


async def unawaited():
    await asyncio.sleep(1)  # unawaited


@app.get("/tasks")
async def tasks():
    background.add(task := asyncio.create_task(unawaited()))
    task.add_done_callback(background.discard)
    await asyncio.gather(left(), asyncio.shield(right()))
    await asyncio.wait_for(asyncio.sleep(0.2), 60)  # wait_for
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(nap(0.2))


@app.get("/stream")
async def stream():
    async def words():
        for _ in range(20):
            await anyio.sleep(0.02)  # word
            yield "word\n"

    return StreamingResponse(words())


@app.get("/far")
async def far():
    await anyio.sleep(0.015)


async def author(base):
    return await client.get(f"{base}far")  # author


@app.get("/feed")
async def feed(request: Request):
    for _ in range(12):
        await author(request.base_url)  # repeats


@app.get("/together")
async def together(request: Request):
    async with anyio.create_task_group() as tasks:
        for _ in range(12):
            tasks.start_soon(author, request.base_url)


@app.get("/events")
async def events(request: Request):
    async def polled():
        for _ in range(12):
            yield (await author(request.base_url)).text

    return StreamingResponse(polled())


@app.get("/fan-out")
async def fan_out():
    async def limited():
        async with few:  # few
            await anyio.sleep(0.01)

    few = anyio.Semaphore(3)
    await asyncio.gather(*(limited() for _ in range(100)))


@app.get("/later")
async def later():
    async def first():
        await anyio.sleep(0.05)
        tasks.start_soon(left)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(first)


@app.get("/chunks")
async def chunks(request: Request):
    async with client.stream("GET", f"{request.base_url}stream") as answer:
        return [line async for line in answer.aiter_lines()]  # chunks


@app.get("/turn")
async def turn():
    async with turns:  # turn
        await anyio.sleep(0.1)


def query():
    time.sleep(0.3)  # query


@app.get("/def")
def plain():
    query()


@app.get("/heavy")
def heavy():
    for _ in range(60):
        sum(range(200_000))  # heavy


@app.get("/to-thread")
async def to_thread():
    await asyncio.to_thread(query)
    await asyncio.to_thread(time.sleep, 0.2)  # no line of its own


@app.get("/queued")
async def queued():
    await asyncio.get_running_loop().run_in_executor(one_thread, query)  # queued


@app.get("/blocks")
async def blocks():
    time.sleep(0.3)  # blocks


@app.get("/endless/{awaits}")
async def endless(awaits: int):
    for _ in range(awaits):
        await asyncio.sleep(0)
    return awaits


class Session:
    pass


@app.get("/keeps")
async def keeps():
    kept.add(session := Session())
    await asyncio.gather(asyncio.sleep(0.05, session), asyncio.to_thread(lambda: time.sleep(0.05) or session))


@app.get("/kept")
async def count_kept():
    gc.collect()
    return len(kept)


@app.get("/control/{what}")
async def control(what: str):
    return Response(await handlers.control(what))
