"""Write buffers that hold many bytes, and the lines that feed them.

A census finds them. Only while there is one are the methods that write wrapped, to learn its line.
"""

import weakref
from collections.abc import Callable, Generator, Mapping
from functools import partial
from itertools import compress, repeat
from operator import attrgetter, methodcaller
from typing import Any

from looptop_agent import failures
from looptop_agent.app_errors import tolerating
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.loops.libuv import is_uvloop
from looptop_agent.loops.tasks import in_steps
from looptop_agent.probes.waits.caller import caller_on_loop
from looptop_agent.probes.waits.piles import Pile, describe_piles
from looptop_agent.probes.waits.transports import Table, layers_of, peer_port
from looptop_agent.probes.waits.wrapping import Method, WrapperFor
from looptop_agent.transport.protocol import Message
from looptop_agent.unpatched import _thread

_LEAST_BYTES = 1_000_000  # well under a backlog, so that a reader sees one grow
_WATCHED_BYTES = 256_000  # a buffer is watched from this size, so its line is usually known when it is reported
_MAX_WATCHED = 64  # the fullest
_STACKS_A_CENSUS = 2  # for each buffer
_UVLOOP_WRITABLE = frozenset(("TCPTransport", "UnixTransport", "UDPTransport", "WriteUnixTransport"))


class Buffers:
    """The large write buffers of one loop. Only its thread uses it."""

    def __init__(self, heartbeat: Heartbeat, transports: Table) -> None:
        self._heartbeat, self._transports = heartbeat, transports
        self._piles: dict[weakref.ref[Any], Pile] = {}
        self._wanted: dict[int, tuple[Pile, int]] = {}  # by the id of a transport: how many more stacks to take

    def has_any(self) -> bool:
        return bool(self._piles)

    def note(self, transport: object) -> None:
        if wanted := self._wanted.pop(id(transport), None):
            pile, left = wanted
            if any(layer is transport for layer in _layers(pile)):  # its id may have been reused
                pile.add_sample(caller_on_loop(self._heartbeat))
                if left > 1:
                    self._wanted[id(transport)] = pile, left - 1

    def take(self, at: float) -> Generator[None, None, list[Message]]:
        found: list[tuple[weakref.ref[Any], Pile]] = []
        for some in in_steps(list(self._transports.values())):
            for reference in self._with_unsent(some):
                with tolerating:  # it has closed
                    pile = self._piles.get(reference) or Pile(reference(), "write buffer", _count_bytes, at)
                    if pile.measure() >= _WATCHED_BYTES:
                        pile.port = peer_port(reference())
                        found.append((reference, pile))
                yield
            yield
        self._piles = dict(sorted(found, key=lambda each: -each[1].size)[:_MAX_WATCHED])
        self._wanted = {id(each): (pile, _STACKS_A_CENSUS) for pile in self._piles.values() for each in _layers(pile)}
        piles = (pile for _, pile in found if pile.size >= _LEAST_BYTES)
        return describe_piles("buffer", piles, self._heartbeat.tasks, at)

    def _with_unsent(self, references: "list[weakref.ref[Any]]") -> "list[weakref.ref[Any]]":
        """Returns the transports with unsent data. Few have any, so no Python code runs for each."""
        transports = list(map(weakref.ref.__call__, references))
        if not is_uvloop(self._heartbeat.loop):
            return list(compress(references, map(getattr, transports, repeat("_buffer"), repeat(None))))
        can_write = list(map(_UVLOOP_WRITABLE.__contains__, map(attrgetter("__name__"), map(type, transports))))
        sizes = map(methodcaller("get_write_buffer_size"), compress(transports, can_write))
        return list(compress(compress(references, can_write), sizes))


def _layers(pile: Pile) -> list[Any]:
    with tolerating:  # it has closed
        return layers_of(pile.subject())
    return []


def _count_bytes(transport: Any) -> int:
    return sum(layer.get_write_buffer_size() for layer in layers_of(transport))


def _itself(transport: Any) -> Any:
    return transport


# The methods that write, each with how to get its transport. uvloop's transports cannot be wrapped, so the libraries
# that write to them are.
_WRITERS: dict[Method, Callable[[Any], Any]] = {
    ("asyncio.selector_events", "_SelectorSocketTransport", "write"): _itself,
    ("asyncio.selector_events", "_SelectorSocketTransport", "writelines"): _itself,
    ("asyncio.sslproto", "_SSLProtocolTransport", "write"): _itself,
    ("asyncio.sslproto", "_SSLProtocolTransport", "writelines"): _itself,
    ("asyncio.streams", "StreamWriter", "write"): attrgetter("_transport"),
    ("asyncio.streams", "StreamWriter", "writelines"): attrgetter("_transport"),
    ("aiohttp.http_writer", "StreamWriter", "_write"): attrgetter("transport"),
    ("aiohttp.http_writer", "StreamWriter", "_writelines"): attrgetter("transport"),
    ("aiohttp._websocket.writer", "WebSocketWriter", "_write_websocket_frame"): attrgetter("transport"),
    ("websockets.asyncio.connection", "Connection", "send_data"): attrgetter("transport"),
    ("websockets.legacy.protocol", "WebSocketCommonProtocol", "write_frame_sync"): attrgetter("transport"),
}


def wrappers(loops: Mapping[int, Buffers]) -> dict[Method, WrapperFor]:
    """Returns the wrappers to apply while a buffer is large. `loops` has each loop's buffers, by its thread."""
    return {method: partial(_watch, loops, method[0], transport_of) for method, transport_of in _WRITERS.items()}


def _watch(
    loops: Mapping[int, Buffers], module: str, transport_of: Callable[[Any], Any], write: Callable[..., Any]
) -> Callable[..., Any]:
    def wrapper(writer: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if buffers := loops.get(_thread.get_ident()):
                buffers.note(transport_of(writer))
        except Exception as error:
            failures.note("waits", error, library=module.partition(".")[0])
        return write(writer, *args, **kwargs)

    return wrapper
