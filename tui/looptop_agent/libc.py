"""The C library, for system calls that Python's own wrappers make in a way that the agent cannot use.

Both handles are None in a Python that was built without ctypes.
"""

from contextlib import suppress
from typing import Any

# Letting go of the GIL for a call that does not block would mean waiting to get it back.
holding_gil: Any = None
releasing_gil: Any = None
ctypes: Any = None

with suppress(ImportError, OSError):
    ctypes = __import__("ctypes")
    holding_gil, releasing_gil = ctypes.PyDLL(None), ctypes.CDLL(None)
