import asyncio

from looptop_agent.lab import Lab

from ._work import add_roots

TITLE = "The same computation, in a thread"
WATCH = "It helps only partly: the loop waits for the GIL every time that it wakes."
ROLE = "fix"
PARTNER = "blocking"
PARAMETERS = {"work_ms": (100, 1400, 10000)}


async def run(lab: Lab, work_ms: int) -> int:
    steps = lab.steps(work_ms)
    # The thread gives up the GIL only when
    # the loop has asked for it for 5 ms.
    return await asyncio.to_thread(add_roots, steps)
