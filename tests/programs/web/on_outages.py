"""Routes that wait in each of the ways that the rules `stuck` and `failing` tell apart."""

import asyncio
import threading
import time

import handlers
from fastapi import FastAPI, Response

app, exporting = FastAPI(), threading.Lock()
exporting.acquire()


@app.middleware("http")
async def passing(request, call_next):
    return await call_next(request)


async def upstream(seconds):
    answer = asyncio.get_running_loop().create_future()
    asyncio.get_running_loop().call_later(seconds, answer.set_result, None)
    await answer  # upstream


@app.get("/complete/{seconds}")
async def complete(seconds: float, status: int = 200):
    if seconds:
        await upstream(seconds)
    return Response(status_code=status)


@app.get("/other/{seconds}")
async def other(seconds: float):
    await upstream(seconds)


def export():
    with exporting:  # export
        pass


def steps():
    while True:
        time.sleep(1.1)  # first step
        time.sleep(1.1)  # second step


app.get("/def")(export)
app.get("/steps")(steps)


@app.get("/to-thread")
async def to_thread():
    await asyncio.to_thread(export)


@app.get("/executor")
async def executor():
    await asyncio.get_running_loop().run_in_executor(None, lambda: export())


@app.get("/control/{what}")
async def control(what: str):
    return Response(await handlers.control(what))
