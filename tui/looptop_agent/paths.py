"""Tells whether a file belongs to the app, the standard library or the agent."""

import os
import threading
from functools import lru_cache

from looptop_agent.untraced import HIDDEN

AGENT = os.path.dirname(__spec__.origin or "") + os.sep  # not from __file__: see untraced.py
STANDARD_LIBRARY = os.path.dirname(threading.__file__) + os.sep


_app_roots: list[str] = []


def set_app_roots(roots: frozenset[str]) -> None:
    """Sets folders whose files count as the app's own even inside site-packages, where an app may be installed."""
    if (prefixes := sorted(root.rstrip("/") + "/" for root in roots)) != _app_roots:
        _app_roots[:] = prefixes
        is_own.cache_clear()


@lru_cache(maxsize=2048)
def is_own(file: str) -> bool:
    """Whether the file seems to be the app's own. This is a first guess: the model decides which line to show."""
    if "-packages/" not in file or file.startswith(AGENT):
        return not file.startswith((STANDARD_LIBRARY, AGENT, "<frozen", HIDDEN))
    return any(file.startswith(root) and "-packages/" not in file[len(root) :] for root in _app_roots)
