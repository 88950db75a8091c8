import asyncio
import time

from looptop_agent.lab import Lab

TITLE = "The same wait, awaited"
WATCH = "It takes just as long, with no lag: the loop serves others meanwhile."
ROLE = "fix"
PARTNER = "sync-sleep"
PARAMETERS = {"wait_ms": (100, 1400, 10000)}


async def run(lab: Lab, wait_ms: int) -> str:
    before = time.thread_time()
    # Like aiohttp, or an async driver.
    await asyncio.sleep(wait_ms / 1000)
    cpu_ms = (time.thread_time() - before) * 1000
    lab.emit(f"CPU used: {cpu_ms:.1f} ms")
    return f"waited {wait_ms} ms"
