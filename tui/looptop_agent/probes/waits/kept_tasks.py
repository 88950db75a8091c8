"""Finds the ended tasks that the app keeps, where the loop forgets a task as it ends, as from Python 3.14.

A census notices the end of any task that it has seen waiting. This is for the others: those that died before the agent
came, or within a moment of their start. A scan of the heap would hold the loop, so it only looks a few references away
from the app's own modules and from the variables of waiting tasks.
"""

import gc
import sys
import weakref
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from looptop_agent.app_errors import tolerating
from looptop_agent.loops.tasks import TaskRef, Tasks
from looptop_agent.paths import is_own
from looptop_agent.probes.waits.chain import attributes, objects_in
from looptop_agent.probes.waits.wait import chain_of

_DEPTH = 4  # as from a module to `app.state.consumer`
_MAX_MEMBERS = 200  # of a container that is looked into
_OBJECTS_A_STEP, _MAX_OBJECTS = 500, 20_000
_FIRST_GAP_MS, _LONGEST_GAP_MS = 2000, 60_000


class KeptTasks:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._due, self._gap_ms = 0.0, float(_FIRST_GAP_MS)

    def find(self, waiting: Iterable[TaskRef], at: float) -> Generator[None, None, list[TaskRef]]:
        found: list[TaskRef] = []
        if self._tasks.lists_ended() or at < self._due:
            return found
        self._due, self._gap_ms = at + self._gap_ms, min(self._gap_ms * 2, _LONGEST_GAP_MS)
        seen: set[int] = set()
        roots = [partial(self._variables_of, each) for each in waiting]
        for read in (*roots, *(partial(_globals_of, name) for name in ("__main__", *reversed(list(sys.modules))))):
            with tolerating:  # the task has ended
                found += self._search(read(), seen)
            if len(seen) >= _MAX_OBJECTS:
                break
            yield
        return found

    def _variables_of(self, task: TaskRef) -> list[Any]:
        return objects_in([link for link in chain_of(self._tasks, task()) if is_own(link[0].co_filename)])

    def _search(self, level: list[Any], seen: set[int]) -> Iterator[TaskRef]:
        limit = len(seen) + _OBJECTS_A_STEP
        for _ in range(_DEPTH):
            deeper: list[Any] = []
            for value in filter(gc.is_tracked, level):
                if len(seen) >= limit:
                    return
                if id(value) not in seen:
                    seen.add(id(value))
                    if self._tasks.unread_error(value) is not None:
                        yield weakref.ref(value)
                    elif type(value) in (dict, list, set, tuple):
                        deeper += gc.get_referents(value) if len(value) <= _MAX_MEMBERS else ()
                    else:
                        deeper += vars(value).values() if type(value) is SimpleNamespace else attributes(value)
            level = deeper


def _globals_of(name: str) -> list[Any]:
    module = sys.modules.get(name)
    names = vars(module) if type(module) is ModuleType else {}
    is_apps = type(file := names.get("__file__")) is str and is_own(file)
    return [value for name, value in list(names.items()) if not name.startswith("__")] if is_apps else []
