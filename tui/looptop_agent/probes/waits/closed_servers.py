"""Connections and requests that go on although their server no longer listens."""

import weakref
from collections.abc import Generator, Iterator
from itertools import chain
from typing import Any

from looptop_agent.app_errors import tolerating
from looptop_agent.loops.tasks import Tasks
from looptop_agent.probes.waits.chain import Link, attributes, innermost_own, objects_in
from looptop_agent.probes.waits.group import Group
from looptop_agent.probes.waits.kinds import DISCONNECT, GRACEFUL_STOP
from looptop_agent.probes.waits.register import Register
from looptop_agent.probes.waits.transports import Table, is_uvloops, layers_of, server_of
from looptop_agent.probes.waits.wait import Place, Wait, ancestors, chain_of
from looptop_agent.transport.protocol import Message

# Each census looks up the servers of this many of the oldest connections, and as many of the newest.
_SAMPLED = 4
_MAX_SEARCHED = 64  # tasks of one group
# A server that is stopping waits for these, even once their clients have left or have been answered.
_HANDLERS = {
    "run_asgi": "/uvicorn/",
    "_handle_request": "/aiohttp/",
    "protocol_handler": "/websockets/",
    "conn_handler": "/websockets/",
}


class ClosedServers:
    """Follows the servers of one loop. It learns of each from a connection that the server accepted."""

    def __init__(self, transports: Table) -> None:
        self._transports = transports
        self._servers: dict[int, tuple[weakref.ref[Any], float | None]] = {}  # each with when it was first seen closed
        self._stopping_since: float | None = None

    def is_stopping(self) -> bool:
        """Whether a server is in its graceful stop, or all of those that it knows have closed."""
        closed = [since is not None for _, since in self._servers.values()]
        return self._stopping_since is not None or (bool(closed) and all(closed))

    def take(self, register: Register, groups: dict[Place, Group], at: float) -> Generator[None, None, list[Message]]:
        """Marks the groups whose tasks serve a closed server's connections.

        Returns a group of the connections that no task serves, if there are any.
        """
        self._look_at_servers(at)
        in_stop = any(place.kind is GRACEFUL_STOP for place in groups)
        self._stopping_since = (self._stopping_since or at) if in_stop else None
        left = yield from self._connections_left()
        if not left and not in_stop:
            return []
        served, is_complete = yield from self._mark_tasks(register, groups, left)
        idle = [since for key, since in set(left.values()) if key not in served]
        if not idle or not is_complete:
            return []
        age = round(at - min(idle), 2)
        about = {"kind": "handle", "on": "connection", "count": len(idle), "connected": len(idle)}
        return [about | {"longest": age, "at_least": True, "outlived": "server", "outlived_by": age}]

    def _look_at_servers(self, at: float) -> None:
        references = list(self._transports.values())
        for reference in references[:_SAMPLED] + references[_SAMPLED:][-_SAMPLED:]:
            if (server := server_of(reference())) is not None:
                known = self._servers.get(id(server))
                if known is None or known[0]() is not server:
                    self._servers[id(server)] = weakref.ref(server), None
        for key, (reference, since) in list(self._servers.items()):
            if (server := reference()) is None:
                del self._servers[key]
            elif since is None and not (server.is_serving() if is_uvloops(server) else server._sockets):
                self._servers[key] = reference, at

    def _connections_left(self) -> Generator[None, None, dict[int, tuple[int, float]]]:
        """Finds the open connections of closed servers.

        The result maps the id of each layer of a transport to the id of its lowest layer, and when its server closed.
        """
        left: dict[int, tuple[int, float]] = {}
        closed = {key: since for key, (_, since) in self._servers.items() if since is not None}
        for reference in list(self._transports.values()) if closed else ():
            with tolerating:  # it has closed
                if since := closed.get(id(server_of(reference()))):
                    left |= dict.fromkeys(map(id, layers_of(reference())), (id(reference()), since))
            yield
        if not left and len(closed) < len(self._servers):  # the process goes on, so these are not looked for again
            self._servers = {key: each for key, each in self._servers.items() if key not in closed}
        return left

    def _mark_tasks(
        self, register: Register, groups: dict[Place, Group], left: dict[int, tuple[int, float]]
    ) -> Generator[None, None, tuple[set[int], bool]]:
        """Returns the connections that have a task, and whether all tasks were searched."""
        best: dict[int, tuple[bool, Wait, float]] = {}  # a request may have several tasks
        searched: dict[Place, int] = {}
        for wait in chain.from_iterable(shard.values() for shard in register.shards):
            count = searched[wait.place] = searched.get(wait.place, 0) + 1
            if count <= _MAX_SEARCHED and wait.place in groups:
                with tolerating:  # it has ended
                    for key, since, says_more in self._served_by(register.tasks, wait, left):
                        if key not in best or says_more > best[key][0]:
                            best[key] = says_more, wait, since
                yield
        for _, wait, since in best.values():
            groups[wait.place].note_outlived("server", since)
        return set(best), max(searched.values(), default=0) <= _MAX_SEARCHED

    def _served_by(
        self, tasks: Tasks, wait: Wait, left: dict[int, tuple[int, float]]
    ) -> Iterator[tuple[int, float, bool]]:
        """Finds the leftover connection or request that the task serves, and yields at most one result.

        That is its key, when its server began to close, and whether the task waits at a line of the app's that is worth
        showing.
        """
        task, kind = wait.task(), wait.place.kind
        own = chain_of(tasks, task)
        says_more = innermost_own(own) >= 0 and not kind.on_tasks and kind is not DISCONNECT
        links = [link for each in reversed(ancestors(tasks, task)) for link in chain_of(tasks, each)] + own
        for link in links if left else ():
            for value in objects_in([link]):
                if found := next(filter(None, map(left.get, map(id, (value, *attributes(value))))), None):
                    yield *found, says_more
                    return
        if self._stopping_since is not None and (handler := next(filter(_is_handler, links), None)):
            yield id(handler[1]), self._stopping_since, says_more


def _is_handler(link: Link) -> bool:
    return link[0].co_name in _HANDLERS and _HANDLERS[link[0].co_name] in link[0].co_filename
