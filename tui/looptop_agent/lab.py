"""What a scenario is given to work with."""

import asyncio
import math
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from types import ModuleType

from looptop_agent.protocol import MAX_TEXT

_WORK_MS = 1400
_TRIAL_STEPS = 100_000
_MAX_LINES = 100


class Lab:
    PACKAGE = "looptop_scenarios"

    pool: ProcessPoolExecutor
    """One worker process, already started."""

    steps_per_ms: int = 0
    """How many turns of a loop over math.isqrt this machine does in a millisecond. Measured once."""

    def __init__(self, folders: tuple[str, ...]) -> None:
        _make_importable(folders)
        self._folders = folders
        self._output: list[str] = []
        self._warm_up()

    @property
    def steps(self) -> int:
        """About 1.4 s of work."""
        return self.steps_per_ms * _WORK_MS

    def emit(self, line: object) -> None:
        """Add a line of text to the run's output."""
        if len(self._output) < _MAX_LINES:
            self._output.append(str(line)[:MAX_TEXT])

    def take_output(self) -> list[str]:
        output, self._output = self._output, []
        return output

    async def ready(self) -> None:
        try:
            await asyncio.wrap_future(self._warm)
            await asyncio.wrap_future(self.pool.submit(int))
        except BrokenProcessPool:  # somebody killed the worker
            self._warm_up()
            await asyncio.wrap_future(self._warm)

    def _warm_up(self) -> None:
        """In a thread, so that getting ready is not itself a stall."""
        warm: Future[None] = Future()
        self._warm = warm

        def start_pool() -> None:
            try:
                self.pool = ProcessPoolExecutor(
                    1, multiprocessing.get_context("spawn"), _start_worker, (self._folders,)
                )
                measured = self.pool.submit(_measure_steps_per_ms).result()
                self.steps_per_ms = self.steps_per_ms or measured
                warm.set_result(None)
            except Exception as error:
                warm.set_exception(error)

        threading.Thread(target=start_pool, name="looptop-lab", daemon=True).start()


def _make_importable(folders: tuple[str, ...]) -> None:
    """As a package, so that a scenario's functions can be sent to the worker by name."""
    package = sys.modules[Lab.PACKAGE] = ModuleType(Lab.PACKAGE)
    package.__path__ = list(folders)


def _start_worker(folders: tuple[str, ...]) -> None:
    _make_importable(folders)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _measure_steps_per_ms() -> int:
    """By CPU time and the best of several trials, since the machine is busy starting the dashboard."""
    best_s = math.inf
    for _ in range(12):
        began_s, total = time.process_time(), 0
        for n in range(10_000_000, 10_000_000 + _TRIAL_STEPS):
            total += math.isqrt(n)
        best_s = min(best_s, time.process_time() - began_s)
    return round(_TRIAL_STEPS / best_s / 1000)
