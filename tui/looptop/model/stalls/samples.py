"""What has been seen of a loop since its last heartbeat: by its agent, by py-spy, and by the kernel."""

import re
from bisect import insort
from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from looptop.model.code.code import Code
from looptop.model.code.frames import Frame, Origin, Stack, own_frame
from looptop.model.events import OutsideStacks, ThreadReading
from looptop.wire import messages as wire

# A thread that computes in Python gives up the GIL within 5 ms. A longer wait means that it was held in C.
_ON_TIME_MS = 20
_MAX_KEPT = 512
_LOOP = re.compile(r"\b(for|while|do)\b")
# If this share of the time between two samples was garbage collection, one collection spanned both. A series of short
# collections would leave larger gaps.
_ALL_IN_GC_SHARE = 0.98


class ThreadStack(Struct, frozen=True):
    """Where one thread was."""

    stack: Stack
    site: Frame | None
    thread: str | None = None
    call: str | None = None  # the native call that it was in


class Sample(Struct, frozen=True):
    since: float  # it was taken no earlier than this
    at: float
    live: bool  # False if it had to wait for the GIL, and so shows the moment after
    own: ThreadStack | None  # None: no stack was taken
    holder: ThreadStack | None  # the other thread that seems to hold the GIL
    message: wire.Sample | None  # None: taken from outside
    task: str | None = None
    route: str | None = None
    in_finalizer: bool = False
    loading: bool = False  # the runtime was loading a built-in of its own
    past_its_line: bool = False  # the time before this sample may have gone to an earlier line of the same function


class SampleLog:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.samples: list[Sample] = []
        self.readings: list[ThreadReading] = []
        self.collections: deque[wire.Collected] = deque(maxlen=_MAX_KEPT)
        self._previous: ThreadStack | None = None  # for a message whose stack is "as in the previous one"

    def add_from_agent(self, message: wire.Sample) -> None:
        if message.stack is not None:
            self._previous = self._thread_stack(self._code.callback(message.stack))
        other = message.holder
        holder = self._thread_stack(self._code.frames(other.stack), other.thread) if other else None
        own = None if message.final or message.unanswered else self._previous
        if own and message.call:
            own = replace(own, call=message.call)
        # A stack taken inside a native call is true for the whole call, however late it was taken.
        live = message.late <= _ON_TIME_MS or message.call is not None
        finalizer = self._code.language.finalizer(own.stack) if own and live and self._was_collecting(message) else ()
        if finalizer:
            own = self._thread_stack(finalizer)
        if own and message.entering:
            self._code.want_source(own_frame(own.stack[1:]))
        loading = message.loading or (own is not None and self._code.language.loads_built_in(own.stack))
        about = message.task, message.route, bool(finalizer), loading
        self._add(Sample(message.at, message.at, live, own, holder, message, *about))

    def add_from_outside(self, stacks: OutsideStacks, loop: wire.Loop) -> None:
        own = holder = None
        for thread in stacks.threads:
            if thread.ident == loop.ident:
                own = self._thread_stack(self._code.callback(_above_base(thread.stack, loop)))
            elif thread.owns_gil and not self._code.is_agents(thread.stack):
                holder = self._thread_stack(self._code.frames(thread.stack), thread.name)
        loading = own is not None and self._code.language.loads_built_in(own.stack)
        self._add(Sample(stacks.since, stacks.at, True, own, holder, None, loading=loading))

    def before_entering(self, sample: Sample) -> Sample:
        """If the innermost function had only just been entered, gives the sample to its caller, which used the time.

        The agent infers "just entered" from the column, and a loop on the function's first line can look the same. So
        the user's function keeps the sample if its line has a loop, or has not been read yet.
        """
        if not (sample.message and sample.message.entering and sample.own and own_frame(sample.own.stack[1:])):
            return sample
        callee, caller, *_ = stack = sample.own.stack
        excerpt = self._code.excerpt(callee)
        if callee.origin is Origin.APP and (excerpt is None or _LOOP.search(excerpt.text)):
            return sample
        past_its_line = caller.origin is Origin.APP and caller.function != callee.function
        own = replace(sample.own, stack=stack[1:], site=self._code.site(stack[1:]))
        return replace(sample, own=own, past_its_line=past_its_line)

    def add_reading(self, reading: ThreadReading) -> None:
        insort(self.readings, reading, key=lambda each: each.at)
        if len(self.readings) > _MAX_KEPT:
            kept, half = self.readings, _MAX_KEPT // 2
            self.readings = [*map(ThreadReading.joined_with, kept[:half:2], kept[1:half:2]), *kept[half:]]

    def take_until(self, at: float) -> list[Sample]:
        if not self.samples:
            return []
        taken = [sample for sample in self.samples if sample.at <= at]
        del self.samples[: len(taken)]
        return taken

    def forget_samples(self) -> None:
        self.samples, self._previous = [], None

    def forget_readings(self, before: float) -> None:
        if self.readings and self.readings[0].at < before:
            self.readings = [reading for reading in self.readings if reading.at >= before]

    def _was_collecting(self, message: wire.Sample) -> bool:
        """Whether one garbage collection has been running since the previous sample.

        The collector holds the GIL, so if the sample was still on time, it shows a finalizer that the collector called.
        """
        before = self.samples[-1].message if self.samples else None
        if before is None or before.since != message.since:
            return False
        return message.gc - before.gc >= (message.at - before.at) * _ALL_IN_GC_SHARE > 0

    def _thread_stack(self, stack: Stack, thread: str | None = None) -> ThreadStack:
        site = self._code.site(stack)
        self._code.want_source(site)
        return ThreadStack(stack, site, thread)

    def _add(self, sample: Sample) -> None:
        insort(self.samples, sample, key=lambda each: each.at)
        if len(self.samples) > _MAX_KEPT:
            # Each sample stands for the time since the one before, so thinning them evenly keeps the shares.
            step = (self.samples[-1].at - self.samples[0].at) / (_MAX_KEPT // 2) or 1
            last_in_step = {each.at // step: each for each in self.samples}
            self.samples = list(last_in_step.values())


def _above_base(stack: tuple[wire.Frame, ...], loop: wire.Loop) -> tuple[wire.Frame, ...]:
    """Cut a thread's whole stack down to what the loop has called. A greenlet's stack has no base to cut."""
    if loop.base and 0 < loop.depth <= len(stack):
        found = stack[-loop.depth]
        if (found.file, found.function) == (loop.base.file, loop.base.function):
            return stack[: -loop.depth]
    return stack
