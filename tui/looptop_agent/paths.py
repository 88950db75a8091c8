"""Whose code a file is."""

import os
import threading
from functools import lru_cache

AGENT = os.path.dirname(__spec__.origin or "") + os.sep  # not from __file__: see untraced.py
STANDARD_LIBRARY = os.path.dirname(threading.__file__) + os.sep


@lru_cache(maxsize=2048)
def is_own(file: str) -> bool:
    """Whether it seems to be the app's own. The model, which knows more, decides which line to show."""
    return not (file.startswith((STANDARD_LIBRARY, AGENT, "<frozen")) or "-packages/" in file)
