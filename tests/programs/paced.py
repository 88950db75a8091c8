"""Computes in one function for 7 ms and in another for 3 ms, in step with the clock: python paced.py SECONDS.

It prints the seconds that each took, as JSON.
"""

import asyncio
import json
import random
import sys
import time

CYCLE_MS = 10
OFFSET_MS = random.uniform(0, CYCLE_MS)
spent = {"longer": 0.0, "shorter": 0.0}


def compute_until(ms_into_cycle):
    now_ms = time.monotonic() * 1000
    end_ms = now_ms + (OFFSET_MS + ms_into_cycle - now_ms) % CYCLE_MS
    while time.monotonic() * 1000 < end_ms:
        pass


def longer():
    compute_until(7)


def shorter():
    compute_until(10)


async def main(end):
    while time.monotonic() < end:
        for handler in longer, shorter:
            began = time.perf_counter()
            handler()
            spent[handler.__name__] += time.perf_counter() - began
        await asyncio.sleep(0)


asyncio.run(main(time.monotonic() + float(sys.argv[1])))
print(json.dumps(spent))
