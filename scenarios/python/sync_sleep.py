import time

from looptop_agent.lab import Lab

TITLE = "Waiting on the loop"
WATCH = "ELU is near 100% while CPU is near zero: blocked is not the same as computing."
ROLE = "problem"
PARTNER = "awaited-io"
PARAMETERS = {"wait_ms": (100, 1400, 10000)}


async def run(lab: Lab, wait_ms: int) -> str:
    before = time.thread_time()
    # Like requests.get, or a sync driver.
    time.sleep(wait_ms / 1000)
    cpu_ms = (time.thread_time() - before) * 1000
    lab.emit(f"CPU used: {cpu_ms:.1f} ms")
    return f"waited {wait_ms} ms"
