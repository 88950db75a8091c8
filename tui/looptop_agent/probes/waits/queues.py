"""Queues that hold many items, and the lines that feed them.

Nothing lists a program's queues, and a scan of the heap would hold the loop. So the methods that add an item are
wrapped.
"""

from collections.abc import Callable, Generator, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

from looptop_agent import failures
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.waits.caller import caller_on_loop
from looptop_agent.probes.waits.piles import Pile, describe_piles
from looptop_agent.probes.waits.wrapping import Method, WrapperFor
from looptop_agent.transport.protocol import Message, now
from looptop_agent.unpatched import _thread

_LEAST_ITEMS = 100  # well under a backlog, so that a reader sees one grow
_MAX_QUEUES = 1000
_LEAST_ITEMS_WHEN_CROWDED = 1000  # applies once half of that many queues are followed
_SAMPLE_EVERY = 101  # items of growth. It is a prime, so that lines which take turns are all seen.
_STACKS_A_CENSUS = 32  # for new queues, and as many for known ones


class Queues:
    """The large queues that one loop's thread feeds. Only that thread uses it."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat
        self._piles: dict[int, Pile] = {}
        self._new_left = self._samples_left = _STACKS_A_CENSUS

    def note(self, subject: object, size: int, on: str, measure: Callable[[Any], int]) -> None:
        pile = self._piles.get(id(subject))
        if pile is None or pile.subject() is not subject:
            is_crowded = len(self._piles) >= _MAX_QUEUES // 2 and size < _LEAST_ITEMS_WHEN_CROWDED
            if is_crowded or len(self._piles) >= _MAX_QUEUES or not self._new_left:
                return
            self._new_left -= 1
            pile = self._piles[id(subject)] = Pile(subject, on, measure, now())
        elif size % _SAMPLE_EVERY or not self._samples_left:
            return
        else:
            self._samples_left -= 1
        pile.add_sample(caller_on_loop(self._heartbeat))

    def take(self, at: float) -> Generator[None, None, list[Message]]:
        self._new_left = self._samples_left = _STACKS_A_CENSUS
        for key in list(self._piles):
            if self._piles[key].measure() < _LEAST_ITEMS:
                del self._piles[key]
            yield
        piles = (pile for pile in self._piles.values() if pile.size)
        return describe_piles("queue", piles, self._heartbeat.tasks, at)


def wrappers(loops: Mapping[int, Queues]) -> dict[Method, WrapperFor]:
    """`loops` is by thread. asyncio's `_put` is also reached by a `put_nowait` that the app took as a callback."""
    of_queue = {("asyncio.queues", name, "_put"): partial(_watch_queue, loops, name) for name in _ASYNCIO_QUEUES}
    return {**of_queue, **{method: partial(_watch_channel, loops, *how) for method, how in _CHANNELS.items()}}


_ASYNCIO_QUEUES = "Queue", "LifoQueue", "PriorityQueue"
# For each channel's send method: the name to show, and how to get its deque of items. The deque is what is tracked,
# since a channel's ends can be cloned and dropped.
_CHANNELS = {
    ("anyio.streams.memory", "MemoryObjectSendStream", "send_nowait"): ("MemoryStream", attrgetter("_state.buffer")),
    ("trio._channel", "MemorySendChannel", "send_nowait"): ("MemoryChannel", attrgetter("_state.data")),
}


def _count_items(queue: Any) -> int:
    return len(queue._queue)


def _watch_queue(loops: Mapping[int, Queues], on: str, put: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(queue: Any, item: object) -> None:
        put(queue, item)
        try:
            if (size := len(queue._queue)) >= _LEAST_ITEMS and (queues := loops.get(_thread.get_ident())):
                queues.note(queue, size, on, _count_items)
        except Exception as error:
            failures.note("waits", error, library="asyncio")

    return wrapper


def _watch_channel(
    loops: Mapping[int, Queues], on: str, items_of: Callable[[Any], Any], send: Callable[..., Any]
) -> Callable[..., Any]:
    def wrapper(channel: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if (size := len(items := items_of(channel))) >= _LEAST_ITEMS and (queues := loops.get(_thread.get_ident())):
                queues.note(items, size, on, len)
        except Exception as error:
            failures.note("waits", error, library=send.__module__.partition(".")[0])
        return send(channel, *args, **kwargs)

    return wrapper
