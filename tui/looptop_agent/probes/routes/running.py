"""Finds the request that a loop is running now."""

import asyncio

from looptop_agent.frameworks.request import current
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.tasks import context_of
from looptop_agent.unpatched import _thread


def running_route(heartbeat: Heartbeat) -> str | None:
    task = asyncio.current_task(heartbeat.loop)
    if task is None:  # a connection's callbacks keep the context of whichever request opened it
        return None
    if _thread.get_ident() == heartbeat.ident:
        request = current.get()
    else:
        context = context_of(task)
        request = context.get(current) if context else None
    return None if request is None or request.is_websocket else request.route()
