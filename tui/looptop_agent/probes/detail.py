"""The probes that run only while a reader asks for detail. Each is a module with a `create(outbox)`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Protocol

from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.transport.detail import Detail
from looptop_agent.transport.outbox import Outbox

# The module of each, by its feature's name. None is imported until it is asked for.
FEATURES = {"profile": "profile", "routes": "routes", "waits": "waits"}


class Probe(Protocol):
    def configure(self, detail: Detail) -> None:
        """On any thread: at first, and whenever the readers' wishes change. The level is never off."""

    def poll(self, heartbeats: list[Heartbeat], at: float) -> float:
        """On the agent's thread. Gives the time by which it wants to be called again; it may be called sooner."""

    def on_stall(self, heartbeat: Heartbeat, since: float, at: float) -> None:
        """On the loop's thread, at a beat whose lag has reached the threshold."""

    def flush(self) -> None:
        """Report what has not been reported. A loop has stopped, or the process is about to end."""

    def stop(self) -> None:
        """On any thread, and in a forked child. Undo every change to the process."""


class DetailProbes:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._detail = Detail()
        self._probes: list[Probe] = []

    def configure(self, detail: Detail) -> bool:
        """Whether anything changed."""
        before, self._detail = self._detail, detail
        if detail.level == "off":
            self._each(lambda probe: probe.stop())
            self._probes = []
        elif detail != before:
            if before.level == "off":
                self._probes = list(self._create())
            self._each(lambda probe: probe.configure(detail))
        return detail != before

    def poll(self, heartbeats: list[Heartbeat], at: float) -> float:
        due = [float("inf")]
        self._each(lambda probe: due.append(probe.poll(heartbeats, at)))
        return min(due)

    def on_stall(self, heartbeat: Heartbeat, since: float, at: float) -> None:
        self._each(lambda probe: probe.on_stall(heartbeat, since, at))

    def flush(self) -> None:
        self._each(lambda probe: probe.flush())

    def _create(self) -> Iterable[Probe]:
        for module in FEATURES.values():
            with suppress(Exception):
                yield import_module(f"looptop_agent.probes.{module}").create(self._outbox)

    def _each(self, call: Callable[[Probe], None]) -> None:
        for probe in self._probes:
            try:
                call(probe)
            except Exception as error:  # one probe's fault must not stop the others
                raise_if_from_app(error)
