"""Counts one loop's requests. The loop's thread writes and the agent's thread reads, in steps that need no lock."""

import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator

from looptop_agent.frameworks.request import Request
from looptop_agent.probes.routes.arrival import waited_ms
from looptop_agent.transport.protocol import HEARTBEAT_MS, Message, now

_MAX_ROUTES = 200
_OTHER = "(other)"  # also a request in flight that has not reached its router
_KERNEL_TICK_MS = 10  # at the most; a wait no longer than one tick may be no wait at all
_RECENT_REQUESTS = 4096
_CATCH_UP_MS = 60  # after a stall, for the loop to read the requests that arrived in it
_MAX_NAMED_IN_FLIGHT = 2000  # of more, an even sample is named


class RouteNames:
    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def bounded(self, route: str) -> str:
        known = self._known
        return known.get(route) or (known.setdefault(route, route) if len(known) < _MAX_ROUTES else _OTHER)


class Tracker:
    def __init__(self, loop: int, names: RouteNames) -> None:
        self.loop = loop
        self._names = names
        # Weakly, so that a task which the app has lost is still collected.
        self._open: set[weakref.ref[Request]] = set()
        # By route, latency (None if not answered) and weight.
        self._ended: defaultdict[tuple[str, float | None, int], int] = defaultdict(int)
        self._recent: deque[tuple[float, float, str, int]] = deque(maxlen=_RECENT_REQUESTS)
        self._stalls: deque[tuple[float, float]] = deque(maxlen=_RECENT_REQUESTS)
        self._stall_ended = 0.0
        self._reported_at = now()
        self._seen_any = self._had_open = False

    def begin(self, request: Request) -> None:
        request.began = request.arrived = at = now()
        waited = waited_ms(request.socket)
        if waited is None:
            if at - self._stall_ended < HEARTBEAT_MS:  # among the first things after a stall, so it came in it
                request.arrived = at - HEARTBEAT_MS
        elif waited > _KERNEL_TICK_MS:
            request.began = request.arrived = at - waited
        request.tracker = self
        self._open.add(weakref.ref(request))
        self._seen_any = True

    def end(self, request: Request, answered: bool) -> None:
        at = now()
        self._open.discard(weakref.ref(request))
        if route := request.route(final=True):
            route = self._names.bounded(route)
            latency = float(f"{at - request.began:.2g}") if answered else None
            self._ended[route, latency, request.weight] += 1
            self._recent.append((request.arrived, at, route, request.weight))

    def on_stall(self, since: float, at: float) -> None:
        self._stall_ended = at
        self._stalls.append((since, at))

    def is_empty(self) -> bool:
        return not (self._open or self._ended or self._stalls)

    def report(self, at: float) -> Message | None:
        requests: Counter[str] = Counter()
        latencies: defaultdict[str, Counter[float]] = defaultdict(Counter)
        followed = 0
        for _ in range(len(self._ended)):
            (route, latency, weight), count = self._ended.popitem()
            followed += count
            requests[route] += count * weight
            if latency is not None:
                latencies[route][latency] += count * weight
        in_flight: Counter[str] = Counter()
        estimated = followed < requests.total()
        for _, route, weight in self._in_flight():
            in_flight[route] += weight
            estimated = estimated or weight > 1
        since, self._reported_at = self._reported_at, at
        had_open, self._had_open = self._had_open, bool(in_flight)
        if not (requests or in_flight or had_open):
            return None
        routes = [
            {"route": name, "requests": requests[name], "in_flight": in_flight[name]}
            | {"latencies": list(latencies[name].items())}
            for name in {**requests, **in_flight}
        ]
        message = {"type": "routes", "loop": self.loop, "since": round(since, 2), "at": round(at, 2), "routes": routes}
        if estimated:
            message |= {"estimated": True, "followed": round(followed / requests.total(), 4) if followed else 1}
        return message

    def report_delayed(self, put: Callable[[Message], None], at: float) -> float:
        """For each stall that the loop has had time to catch up with. Gives the time for the next."""
        while self._stalls:
            since, until = self._stalls[0]
            if at < until + _CATCH_UP_MS:
                return until + _CATCH_UP_MS
            self._stalls.popleft()
            if self._seen_any:
                about = {"type": "delayed", "loop": self.loop, "since": round(since, 2), "at": round(until, 2)}
                put(about | {"routes": self._delayed(since + HEARTBEAT_MS, until).most_common()})
        return float("inf")

    def _delayed(self, due: float, until: float) -> Counter[str]:
        # A request that ends between the two copies is in both, with the same time of arrival.
        in_flight = {each[0]: each for each in self._in_flight() if each[0] < until}
        delayed: Counter[str] = Counter()
        for arrived, ended, route, weight in reversed(self._recent.copy()):
            if ended <= due:
                break
            if arrived < until:
                delayed[route] += weight
                in_flight.pop(arrived, None)
        for _, route, weight in in_flight.values():
            delayed[route] += weight
        return delayed

    def _in_flight(self) -> Iterator[tuple[float, str, int]]:
        references = list(self._open)
        step = 1 + len(references) // _MAX_NAMED_IN_FLIGHT
        for reference in references[::step]:
            request = reference()
            if request is None:
                self._open.discard(reference)
            elif (route := request.route()) or request.source is not None:
                yield request.arrived, self._names.bounded(route or _OTHER), request.weight * step
