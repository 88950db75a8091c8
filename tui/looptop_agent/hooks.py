"""Ties the agent to the life of the process: loops that start and end, forks, and the exit.

Every Python under `looptop run` imports this module, so it imports almost nothing. The agent proper, with its
thread and sockets, is made when a loop first runs.
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys

from looptop_agent.loops import KINDS, imported_kinds
from looptop_agent.untraced import hide_from_coverage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FrameType, ModuleType
    from typing import Any

    from looptop_agent.agent import Agent
    from looptop_agent.loops import Kind

_WITHOUT_HOOKS = ("gevent.hub",)  # the kinds of loop that set no hooks for async generators

_agent: Agent | None = None
_creating = _thread.RLock()
_started = False
_on_demand = False
_exited = False
_hooks: tuple[Any, Any] | None = None  # the function that we replaced, and ours
_hub_run: tuple[Any, Any, Any] | None = None  # gevent's Hub class, its own `run`, and ours


def start() -> None:
    """Watch every event loop of this process, present and future. A second call does nothing."""
    if _begin():
        _follow_loops(True)


def start_on_demand() -> None:
    """For an agent that was put into a running process: it only listens, except while it has a reader."""
    global _on_demand
    _on_demand = _begin() or _on_demand
    from looptop_agent.gc_guard import guard

    guard.start_thread(_listen)


def _listen() -> None:
    try:
        imported_kinds()  # import them now, so that no file has to be read when a reader connects
        _import_features()
        if agent := _ensure_agent():
            agent.repair()  # a dormant agent does not notice that its socket was deleted
    except Exception as error:
        _note_failure(error)


def _import_features() -> None:
    """Imports the probes before the first reader can connect.

    Otherwise the thread that samples stalls would be compiling them just as the first heartbeats fire, and a stall in
    that time would get no line or a wrong cause.
    """
    from contextlib import suppress

    from looptop_agent.probes.detail import FEATURES

    for name in FEATURES:
        with suppress(Exception):  # a reader who asks for that feature is told why it is missing
            __import__(f"looptop_agent.probes.{name}")


def _begin() -> bool:
    global _started
    if _started or sys.platform == "win32":
        return False
    _started = True
    hide_from_coverage()
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
    atexit.register(_at_exit)
    return True


def _follow_loops(follow: bool) -> None:
    global _hooks, _hub_run
    if follow:
        _hooks = _hooks or _wrap_asyncgen_hooks()
        if "gevent.hub" in sys.modules:
            _wrap_hub_run(sys.modules["gevent.hub"])
        elif not _on_demand:
            sys.meta_path.insert(0, _HubImport)
        if not sys.modules.keys().isdisjoint(KINDS):
            _adopt_running_loops()
        return
    if _hooks and sys.set_asyncgen_hooks is _hooks[1]:
        sys.set_asyncgen_hooks, _hooks = _hooks[0], None
    if _hub_run and _hub_run[0].run is _hub_run[2]:
        _hub_run[0].run, _hub_run = _hub_run[1], None


def _wrap_asyncgen_hooks() -> tuple[Any, Any]:
    """asyncio, uvloop and trio set these hooks as a loop starts, and put the old ones back as it ends."""
    original = sys.set_asyncgen_hooks

    def set_asyncgen_hooks(*args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        # A loop sets its hooks by keyword as it starts, and restores the old ones by position as it ends. Restored
        # hooks must not be taken for a start: in a forked child they are the parent loop's, which may never run there.
        _on_start_or_stop(sys._getframe().f_back, _WITHOUT_HOOKS if args else KINDS)

    sys.set_asyncgen_hooks = set_asyncgen_hooks
    return original, set_asyncgen_hooks


class _HubImport:
    """An import finder that finds nothing of its own. gevent calls no hook, so its import has to be noticed."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name != "gevent.hub":
            return None
        sys.meta_path = [finder for finder in sys.meta_path if finder is not _HubImport]
        finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and getattr(spec.loader, "name", None) == name:  # a loader for this one module

            def exec_module(module: ModuleType) -> None:
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                _wrap_hub_run(module)

            spec.loader.exec_module = exec_module
        return spec


def _wrap_hub_run(module: ModuleType) -> None:
    global _hub_run
    if _hub_run or not hasattr(module, "Hub"):
        return
    original = module.Hub.run

    def run(hub: Any) -> Any:
        _on_start_or_stop(None, _WITHOUT_HOOKS)
        return original(hub)

    _hub_run, module.Hub.run = (module.Hub, original, run), run


def _is_main_interpreter() -> bool:
    if hasattr(_thread, "_is_main_interpreter"):  # from 3.12.1
        return bool(_thread._is_main_interpreter())
    try:
        interpreters = __import__("_xxsubinterpreters")
    except ImportError:
        return True
    return bool(interpreters.get_current() == interpreters.get_main())


def _on_start_or_stop(caller: FrameType | None, modules: Iterable[str]) -> None:
    """`modules` are those of KINDS whose loop may be about to run."""
    try:
        if _agent is not None:
            _agent.loops.end_stopped_loop()
        for kind in imported_kinds(modules):
            if (loop := kind.current_loop()) is not None:
                _watch(kind, loop, caller, adopted=False)
                break
    except Exception as error:
        _note_failure(error)


def _note_failure(error: Exception) -> None:
    """Records the error without importing anything, since the error may be that imports fail."""
    if note := getattr(sys.modules.get("looptop_agent.failures"), "note", None):
        note("agent", error)


def _ensure_agent() -> Agent | None:
    global _agent
    with _creating:
        # Python aborts if a sub-interpreter ends while it has a thread.
        if _agent is None and not _exited and _is_main_interpreter():
            from looptop_agent.agent import Agent

            _agent = Agent(on_orphan=_adopt_in_child, on_demand=_follow_loops if _on_demand else None)
        return _agent


def _watch(kind: Kind, loop: object, caller: FrameType | None, adopted: bool) -> None:
    if (agent := _ensure_agent()) and agent.loops.accepts(loop):
        agent.scenarios.prepare()
        agent.loops.watch(kind, loop, caller, adopted)


def _adopt(kind: Kind, loop: object) -> None:
    """Watch a loop that is already running, from its next turn."""

    def begin() -> None:
        try:
            _watch(kind, loop, sys._getframe().f_back, adopted=True)
        except Exception as error:
            _note_failure(error)

    kind.call_soon(loop, begin)


def _adopt_in_child() -> None:
    """Starts a new heartbeat in a forked child that goes on running its parent's loop."""
    for kind in imported_kinds():
        if (loop := kind.current_loop()) is not None:
            _adopt(kind, loop)
            return


def _adopt_running_loops() -> None:
    try:
        for kind in imported_kinds():
            for loop in kind.running_loops():
                _adopt(kind, loop)
    except Exception as error:
        _note_failure(error)


def _before_fork() -> None:
    if _agent is not None:
        _agent.fork_warning.suppress()


def _after_fork_in_child() -> None:
    global _agent, _creating
    inherited, _agent, _creating = _agent, None, _thread.RLock()
    if guard := getattr(sys.modules.get("looptop_agent.gc_guard"), "guard", None):
        guard.reset()
    if inherited is not None:
        inherited.disown()


def _at_exit() -> None:
    global _exited
    _exited = True
    if _agent is not None:
        _agent.close()
