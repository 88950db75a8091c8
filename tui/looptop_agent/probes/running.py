"""Which request a sample of a loop belongs to."""

from looptop_agent.gc_guard import guard
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.loops.tasks import TaskRef
from looptop_agent.request import Request, following


def running_request(heartbeat: Heartbeat, reference: TaskRef | None, looked_at: float) -> Request | None:
    """From any thread. A plain callback has none: it keeps the context of whichever request opened its connection."""
    if reference is None or following.trackers is None or (task := guard.borrow(reference())) is None:
        return None
    request = heartbeat.tasks.request(task)
    # The loop may have gone on since the look, and one task may serve a connection's requests in turn.
    return None if request is None or request.is_connection or request.read_at > looked_at else request
