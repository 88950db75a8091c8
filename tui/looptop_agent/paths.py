"""Whose code a file is."""

import os
import threading
from functools import lru_cache

AGENT = os.path.dirname(__spec__.origin or "") + os.sep  # not from __file__: see untraced.py
STANDARD_LIBRARY = os.path.dirname(threading.__file__) + os.sep


_app_roots: list[str] = []


def set_app_roots(roots: frozenset[str]) -> None:
    """An app may be installed like a library."""
    if (prefixes := sorted(root.rstrip("/") + "/" for root in roots)) != _app_roots:
        _app_roots[:] = prefixes
        is_own.cache_clear()


@lru_cache(maxsize=2048)
def is_own(file: str) -> bool:
    """Whether it seems to be the app's own. The model, which knows more, decides which line to show."""
    if "-packages/" not in file or file.startswith(AGENT):
        return not file.startswith((STANDARD_LIBRARY, AGENT, "<frozen"))
    return any(file.startswith(root) and "-packages/" not in file[len(root) :] for root in _app_roots)
