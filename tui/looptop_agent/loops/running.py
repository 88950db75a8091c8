"""Finds the loops that were already running when the agent started, without scanning the heap."""

import asyncio
from collections.abc import Iterator
from types import FrameType

from looptop_agent.probes.stacks import current_frames, outwards


def running_loops() -> list[asyncio.AbstractEventLoop]:
    candidates: list[object] = [asyncio._get_running_loop()]
    for innermost in current_frames().values():
        for frame in outwards(innermost):
            candidates.extend(_held_by(frame))
    # By type, since isinstance would wake the app's lazy proxies.
    loops = {id(loop): loop for loop in candidates if issubclass(type(loop), asyncio.AbstractEventLoop)}
    return [loop for loop in loops.values() if isinstance(loop, asyncio.AbstractEventLoop) and loop.is_running()]


def _held_by(frame: FrameType) -> Iterator[object]:
    """What a frame that may be running a loop refers to. uvloop has no Python frame of its own."""
    names = frame.f_code.co_names
    if not {"run_forever", "run_until_complete", "_run_once", "_target"}.intersection(names):
        return
    for value in [*frame.f_locals.values(), *(frame.f_globals.get(name) for name in names)]:
        yield value
        if issubclass(type(value), asyncio.AbstractEventLoop):
            continue  # asking for its __dict__ would slow it down for good
        try:
            attributes = object.__getattribute__(value, "__dict__")
        except AttributeError:
            continue
        yield from (attributes.get(name) for name in names)
        yield getattr(attributes.get("_target"), "__self__", None)  # Thread(target=loop.run_forever)
