"""Where a busy loop's time goes. docs/profile.md explains the samplers."""

from looptop_agent.budget import Budget
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.probe import LoopProbe
from looptop_agent.probes.profile.loop import LoopProfile
from looptop_agent.probes.profile.thread_sampler import ThreadSampler
from looptop_agent.transport.outbox import Outbox


class Profiler:
    def __init__(self, outbox: Outbox, budget: Budget) -> None:
        self._outbox, self._budget = outbox, budget
        self._profiles: set[LoopProfile] = set()
        self._sampler = ThreadSampler(self._profiles.copy)

    def watch(self, heartbeat: Heartbeat) -> LoopProbe:
        profile = LoopProfile(heartbeat, self._budget, self._sampler, self._outbox, self._profiles.discard)
        self._profiles.add(profile)
        return profile

    def stop(self) -> None:
        self._sampler.stop()


def create(outbox: Outbox, budget: Budget) -> Profiler:
    return Profiler(outbox, budget)
