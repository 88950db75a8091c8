"""Keeps the agent out of the app's coverage figures.

coverage.py measures all code that is outside the standard library and site-packages, but skips a module whose
`__file__` begins with "<". The agent's code keeps its real file names, so stacks and tracebacks are not affected.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import FileFinder, SourceFileLoader
    from types import ModuleType
else:  # the same classes, without importing importlib into every Python
    from _frozen_importlib_external import FileFinder, SourceFileLoader

HIDDEN = "<looptop>"  # the start of the `__file__` of each of the agent's modules


class _Loader(SourceFileLoader):
    def exec_module(self, module: "ModuleType") -> None:
        _hide(module)
        super().exec_module(module)


def hide_from_coverage() -> None:
    """Hides the agent's modules that are loaded already, and those that are loaded later."""
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] == "looptop_agent":
            _hide(module)


def _hide(module: "ModuleType") -> None:
    module.__file__ = f"{HIDDEN}{module.__spec__ and module.__spec__.origin}"
    for folder in getattr(module, "__path__", ()):
        sys.path_importer_cache[folder] = FileFinder(folder, (_Loader, [".py"]))
