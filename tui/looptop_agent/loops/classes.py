"""The classes of asyncio loop that can be patched."""

import sys

_CLASSES = ("asyncio", "BaseEventLoop"), ("uvloop", "Loop")


def loop_classes() -> list[type]:
    found = (getattr(sys.modules.get(module), name, None) for module, name in _CLASSES)
    return [each for each in found if isinstance(each, type)]
