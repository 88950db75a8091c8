"""Made-up events for the model, on a made-up clock."""

from collections import Counter

from looptop.model import events
from looptop.model.model import Model
from looptop.model.settings import Settings
from looptop.wire import messages as wire

START = 1_000_000.0
AGENT, STDLIB, PACKAGES = "/opt/looptop_agent", "/usr/lib/python3.12", "/srv/venv/lib/python3.12/site-packages"
HANDLER = wire.Frame("/srv/app/views.py", 10, "handler")


def frame(file="/srv/app/views.py", line=10, function="handler"):
    return wire.Frame(file, line, function)


def ended(route, ok=(), failed=(), abandoned=(), untimed_ok=()):
    """A route's counts, given how long each of its requests took."""
    times = [tuple(Counter(each).items()) for each in ([*ok, *failed], failed, abandoned, untimed_ok)]
    requests = len(ok) + len(failed) + len(abandoned) + len(untimed_ok)
    return wire.RouteCounts(route, requests, 0, times[0], len(failed), len(abandoned), *times[1:])


def standing(route, ms, kind="task", on="Event.wait", count=1, stack=(HANDLER,), **more):
    """A group of requests with no answer begun."""
    routes = (wire.RouteRequests(route, count),)
    return wire.WaitGroup(kind, on, count, ms, stack=stack, routes=routes, unanswered=ms, **more)


class Story:
    """One process with one loop. Each method moves the clock on."""

    def __init__(
        self, model=None, source=1, pid=42, now=START, language="python", adopted=True, runtime=None, **settings
    ):
        self.model = model or Model(Settings(**settings), now)
        self.source, self.tid = source, pid
        self.now = self.last_beat = now
        hello = wire.Hello(1, pid, now, language, agent_root=AGENT, runtime_root=STDLIB, features=wire.FEATURES)
        self.model.apply(events.Connected(source, now, pid, hello))
        self.say(
            wire.Loop(
                pid,
                now,
                "MainThread",
                runtime or ("node" if language == "node" else "asyncio"),
                ident=7,
                adopted=adopted,
            )
        )
        self.say(wire.Beats(pid, now, ()))

    @property
    def loop(self):
        return next(loop for loop in self.model.snapshot().loops if loop.source == self.source)

    def say(self, message):
        self.model.apply(events.Heard(self.source, self.now, message))
        self.model.apply(events.Tick(self.now))

    def beat(self, *beats, running=True):
        self.now = self.last_beat + sum(gap for gap, _ in beats)
        since, self.last_beat = self.last_beat, self.now
        self.say(wire.Beats(self.tid, since, beats, running))

    def steady(self, seconds, lag=0.0, elu=0.0):
        gap = 10 + lag
        self.beat(*[(gap, None if elu is None else gap * (1 - elu))] * round(seconds * 1000 / gap))

    def sample(self, lag, stack=(HANDLER,), cpu_share=0.0, others_share=0.0, callback=1, **more):
        """A sample taken when the heartbeat is `lag` late. The shares are of all the time so far."""
        self.now = self.last_beat + 10 + lag
        clocks = {"cpu": lag * cpu_share, "others_cpu": lag * others_share} | more
        self.say(wire.Sample(self.tid, self.last_beat, self.now, stack=stack, callback=callback, **clocks))

    def end_stall(self, lag, cpu_share=0.0, others_share=0.0, idle=0.0, then_elu=0.0, **more):
        self.sample(lag, None, cpu_share, others_share, final=True, **more)
        self.beat((10 + lag, idle))
        self.steady(0.1, elu=then_elu)
        return self.loop.stalls.kept[-1] if self.loop.stalls.kept else None

    def stall(self, lag, stack=(HANDLER,), cpu_share=0.0, others_share=0.0, every=10, then_elu=0.0):
        """A whole stall, sampled on time."""
        for late in range(25, int(lag), every):
            self.sample(late, stack, cpu_share, others_share)
        return self.end_stall(lag, cpu_share, others_share, then_elu=then_elu)

    def profile(self, *stacks, seconds=1, **more):
        """That many seconds of beats, each with a profile of these: a stack, its milliseconds, and maybe a route."""
        frames = list(dict.fromkeys(each for stack, *_ in stacks for each in stack))
        sent = tuple(wire.ProfileStack(tuple(map(frames.index, stack)), *rest) for stack, *rest in stacks)
        for _ in range(seconds):
            self.steady(1, elu=sum(each.ms for each in sent) / 1000)
            self.say(wire.Profile(self.tid, self.now - 1000, self.now, 100, tuple(frames), sent, **more))

    def requests(self, *routes, estimated=False, followed=1, **more):
        self.steady(1)
        self.say(wire.Routes(self.tid, self.now - 1000, self.now, routes, estimated, followed, **more))

    def census(self, *groups):
        self.steady(1)
        self.say(wire.Waits(self.tid, self.now, groups))

    def second(self, *routes, waits=()):
        """Its counts of requests, and then a census."""
        self.requests(*routes)
        self.say(wire.Waits(self.tid, self.now, tuple(waits)))

    def silence(self, ms, **shares):
        """The agent says nothing, and the kernel gives these shares of the time."""
        for _ in range(int(ms // 20)):
            self.now += 20
            if shares:
                times = {name: 20 * share for name, share in shares.items()}
                self.model.apply(events.ThreadReading(self.source, self.tid, self.now - 20, self.now, **times))
            self.model.apply(events.Tick(self.now))

    def dump(self, *threads):
        self.model.apply(events.OutsideStacks(self.source, self.now - 15, self.now, threads))

    def news(self):
        """A list that the model adds its news to from now on."""
        told = []
        self.model.news.subscribe(told.append)
        return told

    def disconnect(self):
        self.model.apply(events.Disconnected(self.source, self.now))
