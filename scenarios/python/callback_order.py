import asyncio
import socket

from looptop_agent.lab import Lab

TITLE = "Who goes first"
WATCH = "The order is the one observed in this run, and not the order of the lines."


async def run(lab: Lab) -> None:
    async def task() -> None:
        lab.emit("task")

    def readable() -> None:
        loop.remove_reader(ours)
        lab.emit("I/O")

    loop = asyncio.get_running_loop()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.send(b"!")
        loop.add_reader(ours, readable)
        loop.call_later(0.001, lab.emit, "call_later")
        future = loop.create_future()
        future.add_done_callback(lambda _: lab.emit("future callback"))
        started = asyncio.create_task(task())
        loop.call_soon(lab.emit, "call_soon")
        future.set_result(None)
        lab.emit("sync")
        await asyncio.gather(started, asyncio.sleep(0.05))
