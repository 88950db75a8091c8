from collections.abc import Mapping

from msgspec.structs import replace

from looptop.model.code.code import Code
from looptop.model.code.frames import choose_site, own_frame
from looptop.model.waits.growth import Growth
from looptop.model.waits.view import Holder, Wait, WaitKey, WaitsView
from looptop.wire import messages as wire

_LEAK_SIZE = 200
_ENDS_SOON_MS = 300_000  # a sleep or a timer that ends within this time is no leak
_LONG_POLL_SLACK = 1.5
_MAX_PAST = 50
_WITH_SOURCE = 30


class WaitsState:
    def __init__(self, code: Code, stuck_ms: float) -> None:
        self.view: WaitsView | None = None
        self._code, self._stuck_ms = code, stuck_ms
        self._growth: dict[WaitKey, Growth] = {}
        self._troubled: dict[WaitKey, Wait] = {}

    def reset(self) -> None:
        self._troubled = {}
        self.view = self.view and replace(self.view, past=())

    def forget_census(self) -> None:
        """No more will come, so nothing is known to wait now."""
        self.view = self.view and replace(self.view, groups=(), past=tuple(self._troubled.values()), omitted=0)

    def add(self, census: wire.Waits, long_polls: Mapping[str, float]) -> None:
        by_key: dict[WaitKey, list[tuple[Wait, wire.WaitGroup]]] = {}
        for group in census.groups:
            wait = self._read(group, long_polls)
            by_key.setdefault(wait.key, []).append((wait, group))
            if not wait.stuck and self._is_stuck(group, {}):
                self._troubled.pop(wait.key, None)  # a long poll's first wait was taken for stuck
        self._growth = {key: self._growth.get(key) or Growth() for key in by_key}
        waits = [self._join(parts, self._growth[key], census.at) for key, parts in by_key.items()]
        waits.sort(key=lambda wait: (not wait.trouble, -wait.count, -wait.longest))
        for wait in waits[:_WITH_SOURCE]:
            for site in (wait.site, *(holder.site for holder in wait.holders or ())):
                self._code.want_source(site)
        troubled = {wait.key: wait for wait in waits if wait.trouble}
        past = {key: wait for key, wait in list(self._troubled.items())[-_MAX_PAST:] if key not in troubled}
        self._troubled = past | troubled
        self.view = WaitsView(census.at, tuple(waits), tuple(past.values()), census.omitted)

    def _read(self, group: wire.WaitGroup, long_polls: Mapping[str, float]) -> Wait:
        stack, made = self._code.frames(group.stack), self._code.frames(group.made)
        stuck = self._is_stuck(group, long_polls)
        return Wait(
            kind=group.kind,
            on=group.on,
            site=own_frame(stack) or own_frame(made) or choose_site(stack or made),
            count=group.count,
            longest=group.longest,
            at_least=group.at_least,
            stack=stack,
            made=made,
            awaited_by=self._code.frames(group.awaited_by),
            task=group.task,
            routes=tuple(each.route for each in group.routes),
            is_lock=group.category == "lock",
            holders=self._holders(group),
            keeps_alive=group.keeps_alive,
            stuck=stuck,
            cycle=group.cycle if stuck else None,
        )

    def _is_stuck(self, group: wire.WaitGroup, long_polls: Mapping[str, float]) -> bool:
        if group.category == "lock" and group.unchanged is not None:
            return group.unchanged >= self._stuck_ms  # a long queue that moves is slow, and not stuck
        if group.unanswered is None or group.category in ("sleep", "stream"):
            return False
        usual = long_polls.get(group.routes[0].route, 0) if group.routes else 0
        return group.unanswered >= max(self._stuck_ms, usual * _LONG_POLL_SLACK)

    def _holders(self, group: wire.WaitGroup) -> tuple[Holder, ...] | None:
        stacks = [(each, self._code.frames(each.stack)) for each in group.holders or ()]
        known = tuple(
            Holder(site, stack, each.count, each.route) for each, stack in stacks if (site := choose_site(stack))
        )
        return known if known or group.holders == () else None

    @staticmethod
    def _join(parts: list[tuple[Wait, wire.WaitGroup]], growth: Growth, at: float) -> Wait:
        """The agent does not know whose code is whose, so several of its groups may have one site."""
        first, group = max(parts, key=lambda part: (part[0].cycle is not None, part[0].stuck, part[0].longest))
        total, longest = sum(wait.count for wait, _ in parts), max(wait.longest for wait, _ in parts)
        unconnected = total - sum(each.connected for _, each in parts)
        growth.add(at, unconnected, longest)
        ends_soon = group.due is not None and group.due < _ENDS_SOON_MS
        may_leak = first.kind != "request" and not first.stuck and not ends_soon and unconnected >= _LEAK_SIZE
        routes = tuple(dict.fromkeys([*first.routes, *(route for wait, _ in parts for route in wait.routes)]))
        leaks = may_leak and growth.is_steady()
        return replace(first, count=total, longest=longest, routes=routes, growth=growth.rate(), leaks=leaks)
