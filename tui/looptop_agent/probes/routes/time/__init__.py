"""Finds where requests spend their time.

Samples at random moments (looks.py) give the shares. Traces of a few requests (tracing.py) count repeated awaits.
"""

from looptop_agent.budget import Budget
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.routes.time.looks import Looks
from looptop_agent.probes.routes.time.tracing import Tracing
from looptop_agent.probes.routes.tracker import Tracker
from looptop_agent.request import Request
from looptop_agent.transport.protocol import Message

_LOW_RATE_PER_S = 100
# Only the profile can tell at which lines a request was running. So it is turned on, even for a loop that is not busy,
# if the loop runs for this long per request, and for this share of the requests' time.
_RUNNING_MS, _RUNNING_SHARE = 2, 0.1
_PROFILE_FOR_MS = 5000


class Timing:
    """Times the requests of one loop, on that loop's thread."""

    def __init__(self, heartbeat: Heartbeat, tracker: Tracker, budget: Budget) -> None:
        self._heartbeat, self._budget = heartbeat, budget
        self._tracing = Tracing(heartbeat, budget, tracker.tell_of_next)
        self._looks = Looks(heartbeat, tracker, budget, self._tracing.on_slow)
        self._clocks = heartbeat.clocks
        if tracker.has_open():
            self._looks.resume(heartbeat.clocks.at)

    def on_begin(self, request: Request) -> bool:
        self._looks.resume(request.read_at)
        return self._tracing.offer(request)

    def on_report(self, message: Message) -> None:
        """Adds to a `routes` message, and adapts to the load that it shows. Any thread may call this."""
        if look_every := self._looks.take_mean_weight():
            message["look_every"] = round(look_every, 2)
        latencies = [each for route in message["routes"] for each in route["latencies"]]
        answered, span_ms = sum(count for _, count in latencies), message["at"] - message["since"]
        is_low_rate = answered * 1000 <= _LOW_RATE_PER_S * max(span_ms, 1000)
        self._looks.is_low_rate = self._tracing.is_low_rate = is_low_rate
        before, self._clocks = self._clocks, (clocks := self._heartbeat.clocks)
        if clocks.idle_ns is not None and before.idle_ns is not None and answered:
            busy_ms = clocks.at - before.at - (clocks.idle_ns - before.idle_ns) / 1e6
            if busy_ms >= max(answered * _RUNNING_MS, sum(ms * count for ms, count in latencies) * _RUNNING_SHARE, 50):
                self._budget.profile_wanted_until = clocks.at + _PROFILE_FOR_MS

    def poll(self, at: float) -> None:
        self._tracing.poll(at)

    def stop(self) -> None:
        """Any thread may call this."""
        self._looks.stop()
        self._tracing.stop()
