"""Run inside a live process by sys.remote_exec or gdb, with a call to load_soon added at the end.

The process is paused meanwhile, so a thread does the work.
"""

import _thread
import sys


def _load(package: str) -> None:
    try:
        import importlib.util

        if "looptop_agent" not in sys.modules:
            # By its file, so that the app's sys.path stays as it is.
            spec = importlib.util.spec_from_file_location("looptop_agent", f"{package}/__init__.py")
            if spec is None or spec.loader is None:
                return
            sys.modules["looptop_agent"] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        importlib.import_module("looptop_agent.hooks").start_on_demand()
    except Exception:
        pass


def load_soon(package: str) -> None:
    _thread.start_new_thread(_load, (package,))
