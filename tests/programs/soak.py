"""python soak.py RUNTIME SEED: timeouts, signals, forks and workers in a seeded order. It prints what each gave."""

import asyncio
import concurrent.futures
import itertools
import multiprocessing
import os
import random
import signal
import sys
import time
import warnings


def time_out(number, frame):
    raise TimeoutError


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
    return seconds


async def alarm_while_allocating(chance):
    """Much of this is in the garbage collector, which drops the exceptions of its callbacks."""
    caught = 0
    for _ in range(10):
        try:
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(0.002, 0.02))
            rows = [[[]] for _ in itertools.takewhile(lambda _: time.monotonic() < give_up, itertools.count())]
            del rows
        except TimeoutError:
            caught += 1
        await asyncio.sleep(0)
    return caught


async def asyncio_timeouts(chance):
    waits = [asyncio.wait_for(asyncio.Event().wait(), chance.uniform(0, 0.05)) for _ in range(50)]
    return {type(result).__name__ for result in await asyncio.gather(*waits, return_exceptions=True)}


async def signals(chance):
    loop, came = asyncio.get_running_loop(), asyncio.Queue()
    number = chance.choice([signal.SIGUSR1, signal.SIGTERM, signal.SIGURG])
    loop.add_signal_handler(number, came.put_nowait, number.name)
    for _ in range(10):
        compute(chance.uniform(0, 0.01))
        os.kill(os.getpid(), number)
        name = await asyncio.wait_for(came.get(), 30)
    loop.remove_signal_handler(number)
    return name, came.qsize()


async def fork(chance):
    status = chance.randrange(100)
    compute(chance.uniform(0, 0.08))
    if (child := os.fork()) == 0:
        compute(0.03)
        os._exit(status)
    return os.waitstatus_to_exitcode((await asyncio.to_thread(os.waitpid, child, 0))[1])


async def threads(chance):
    jobs = [asyncio.to_thread(compute, round(chance.uniform(0, 0.02), 3)) for _ in range(6)]
    return await asyncio.gather(*jobs, asyncio.to_thread(asyncio.run, asyncio.sleep(0.05, "inner")))


async def processes(chance):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        jobs = [asyncio.get_running_loop().run_in_executor(pool, pow, 2, chance.randrange(9)) for _ in range(4)]
        return await asyncio.gather(*jobs)


async def recursion(chance):
    def dive(depth):
        return dive(depth - 1) + 1 if depth else 0

    depth, end = chance.randrange(300, 900), time.monotonic() + 0.4
    while time.monotonic() < end:
        reached = dive(depth)
    return reached


async def main(chance):
    global give_up
    steps = [asyncio_timeouts, signals, fork, threads, processes, recursion]
    await asyncio.sleep(0.2)
    # The alarms come first: later there is garbage with a __del__, in which Python itself would drop their exception.
    for step in [alarm_while_allocating] * 2 + chance.sample(steps * 2, len(steps) * 2):
        give_up = time.monotonic() + 8
        print(step.__name__, await step(chance), flush=True)
    return chance.randrange(50)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # as it is, by its own threads
    signal.signal(signal.SIGALRM, time_out)
    sys.exit(__import__(sys.argv[1]).run(main(random.Random(int(sys.argv[2])))))
