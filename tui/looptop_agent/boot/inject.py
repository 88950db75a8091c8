"""Run inside a live process by sys.remote_exec or gdb, with a call to load_soon added at the end.

The process is paused meanwhile, so a thread does the work.
"""

import _thread
import gc
import os
import sys


def _load(package: str, paused: list[bool]) -> None:
    try:
        import importlib.util

        if "looptop_agent" not in sys.modules:
            # The agent is imported by its path, so that the app's sys.path stays as it is.
            spec = importlib.util.spec_from_file_location("looptop_agent", f"{package}/__init__.py")
            if spec is None or spec.loader is None:
                return
            sys.modules["looptop_agent"] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        importlib.import_module("looptop_agent.hooks").start_on_demand()
    except Exception:
        pass
    finally:
        _resume_collecting(paused)


def _resume_collecting(paused: list[bool]) -> None:
    if paused and paused.pop():
        gc.enable()


def load_soon(package: str) -> None:
    # A collection on the new thread would run the app's finalizers there. So the collector is off until that thread has
    # loaded enough of the agent to start a thread on which no collection can begin (see gc_guard.py).
    paused = [gc.isenabled()]
    os.register_at_fork(after_in_child=lambda: _resume_collecting(paused))
    gc.disable()
    try:
        _thread.start_new_thread(_load, (package, paused))
    except RuntimeError:
        _resume_collecting(paused)
