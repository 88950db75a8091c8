"""Reads asyncio's tasks from another thread."""

import gc
from contextvars import Context
from typing import Any


def context_of(task: Any) -> Context | None:
    if hasattr(task, "get_context"):
        context: Context = task.get_context()
        return context
    # Before Python 3.12, only the garbage collector's view shows it. A callback's context comes after the task's.
    return getattr(task, "_context", None) or next((x for x in gc.get_referents(task) if type(x) is Context), None)
