"""The classes of asyncio loop that can be patched."""

import asyncio
import sys


def loop_classes() -> list[type]:
    uvloop = getattr(sys.modules.get("uvloop"), "Loop", None)
    return [asyncio.BaseEventLoop, *([uvloop] if isinstance(uvloop, type) else [])]
