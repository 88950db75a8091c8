"""Ties the agent to the life of the process: loops that start and end, forks, and the exit.

Every Python under `looptop run` imports this module, so it imports almost nothing. The agent proper, with its
thread and sockets, is made when a loop first runs.
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from types import FrameType
    from typing import Any

    from looptop_agent.agent import Agent

_agent: Agent | None = None
_creating = _thread.RLock()
_started = False
_on_demand = False
_exited = False
_hooks: tuple[Any, Any] | None = None  # the function that we replaced, and ours


def start() -> None:
    """Watch every asyncio and uvloop loop of this process, present and future. A second call does nothing."""
    if _begin():
        _follow_loops(True)


def start_on_demand() -> None:
    """For an agent that was put into a running process: it only listens, except while it has a reader."""
    global _on_demand
    import looptop_agent.loops.running  # noqa: F401 - now, so that waking needs no file

    with _creating:
        _on_demand = _begin() or _on_demand
        if agent := _ensure_agent():
            agent.repair()  # a dormant agent does not notice that its socket was deleted


def _begin() -> bool:
    global _started
    if _started or sys.platform == "win32":
        return False
    _started = True
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
    atexit.register(_at_exit)
    return True


def _follow_loops(follow: bool) -> None:
    global _hooks
    if follow:
        _hooks = _hooks or _wrap_asyncgen_hooks()
        if "asyncio" in sys.modules:
            _adopt_running_loops()
    elif _hooks and sys.set_asyncgen_hooks is _hooks[1]:
        sys.set_asyncgen_hooks, _hooks = _hooks[0], None


def _wrap_asyncgen_hooks() -> tuple[Any, Any]:
    """asyncio and uvloop both set these hooks as run_forever starts, and put the old ones back as it ends."""
    original = sys.set_asyncgen_hooks

    def set_asyncgen_hooks(*args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        try:
            if _agent is not None:
                _agent.end_stopped_loop()
            loop = getattr(sys.get_asyncgen_hooks().firstiter, "__self__", None)
            if loop is not None and hasattr(loop, "call_later"):
                _watch(loop, sys._getframe().f_back)
        except Exception:
            pass

    sys.set_asyncgen_hooks = set_asyncgen_hooks
    return original, set_asyncgen_hooks


def _ensure_agent() -> Agent | None:
    global _agent
    with _creating:
        if _agent is None and not _exited:
            from looptop_agent.agent import Agent

            # A forked child may go on with its parent's loop, whose heartbeat is then an orphan.
            _agent = Agent(on_orphan=_adopt, on_demand=_follow_loops if _on_demand else None)
        return _agent


def _watch(loop: AbstractEventLoop, caller: FrameType | None) -> None:
    if agent := _ensure_agent():
        agent.watch(loop, caller)


def _adopt(loop: AbstractEventLoop) -> None:
    """Watch a loop that is already running, from its next turn."""

    def begin() -> None:
        try:  # noqa: SIM105 - contextlib is too slow to import here
            _watch(loop, sys._getframe().f_back)
        except Exception:
            pass

    loop.call_soon_threadsafe(begin)


def _adopt_running_loops() -> None:
    try:
        from looptop_agent.loops.running import running_loops

        for loop in running_loops():
            _adopt(loop)
    except Exception:
        pass


def _before_fork() -> None:
    if _agent is not None:
        _agent.fork_warning.suppress()


def _after_fork_in_child() -> None:
    global _agent, _creating
    inherited, _agent, _creating = _agent, None, _thread.RLock()
    if inherited is not None:
        inherited.disown()


def _at_exit() -> None:
    global _exited
    _exited = True
    if _agent is not None:
        _agent.close()
