"""The agent's own copies of three built-in modules.

The agent is imported at the first loop, when gevent, eventlet, freezegun or a mock may have replaced their
functions. Those change the module that everybody shares, and never find a second copy.
"""

import _thread
import select
import time
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

__all__ = ["_thread", "select", "time"]


def _load_again(spec: ModuleSpec) -> Any:
    loader: Any = spec.loader
    module = loader.create_module(spec)
    loader.exec_module(module)
    return module


if not TYPE_CHECKING:
    _thread, select, time = (_load_again(module.__spec__) for module in (_thread, select, time))
