"""Runs scenarios one after another, without the dashboard."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from looptop.errors import LooptopError
from looptop.model.snapshot import Run, Snapshot
from looptop.monitor import Monitor
from looptop.subject import Subject
from looptop_agent.scenarios import TIME_CAP_S

_POLL_S = 0.1
_Found = TypeVar("_Found")


def run_in_turn(monitor: Monitor, demo: Subject, names: list[str], interrupted: Callable[[], bool]) -> Iterator[Run]:
    def wait_for(find: Callable[[Snapshot], _Found | None]) -> _Found:
        deadline = time.monotonic() + 2 * TIME_CAP_S
        while (found := find(monitor.snapshot())) is None:
            if interrupted():
                raise KeyboardInterrupt
            if ending := demo.ending():
                raise LooptopError(f"The demo server ended too soon. {ending} Run looptop demo to see its output.")
            if time.monotonic() > deadline:
                raise LooptopError("The demo server stopped answering. Run looptop demo to see what it is doing.")
            time.sleep(_POLL_S)
        return found

    loop = wait_for(lambda snapshot: next(iter(snapshot.loops), None))
    for number, name in enumerate(names, 1):
        monitor.run_scenario(loop, name)
        yield wait_for(partial(_finished_run, number))


def _finished_run(number: int, snapshot: Snapshot) -> Run | None:
    return next((run for run in snapshot.runs if run.number == number and run.ended), None)
