"""Fail a test when its event loop is blocked: `watch_lag`, and the pytest marker `max_lag`.

pytest imports this package in every suite, so it imports nothing until one of its names is asked for.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from looptop.testing.watch import LagError, watch_lag

__all__ = ["LagError", "watch_lag"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from looptop.testing import watch

    return getattr(watch, name)
