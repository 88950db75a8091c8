"""Finds the request that a loop is running now."""

from looptop_agent.frameworks.request import Request, current
from looptop_agent.frameworks.wsgi import running_request
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.tasks import tasks_of
from looptop_agent.unpatched import _thread


def running_route(heartbeat: Heartbeat) -> str | None:
    request = running_request(heartbeat.ident) if heartbeat.runtime == "gevent" else _request_of_task(heartbeat)
    return None if request is None or request.is_websocket else request.route()


def _request_of_task(heartbeat: Heartbeat) -> Request | None:
    task = heartbeat.current_task()
    if task is None:  # a connection's callbacks keep the context of whichever request opened it
        return None
    if _thread.get_ident() == heartbeat.ident:
        return current.get()
    context = tasks_of(heartbeat).context(task)
    return None if context is None else context.get(current)
