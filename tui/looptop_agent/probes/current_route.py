"""Tells the samplers which route a loop is serving. The routes probe supplies the answer while it runs."""

from collections.abc import Callable

from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.loops.heartbeat import Heartbeat

finder: Callable[[Heartbeat], str | None] | None = None


def current_route(heartbeat: Heartbeat) -> str | None:
    """From the agent's thread, or from a signal handler on the loop's."""
    find = finder
    try:
        return find(heartbeat) if find else None
    except Exception as error:
        raise_if_from_app(error)
        return None
