"""The last minute of a loop, in tenths of a second."""

from bisect import bisect_left
from collections import deque
from itertools import accumulate

from looptop.model.batches import one_by_one
from looptop.model.snapshot import Slot, Timeline
from looptop.model.tally import Beat

SLOT_MS = 100
SLOTS = 600


class TimelineBuilder:
    def __init__(self, interval_ms: float) -> None:
        self._interval_ms = interval_ms
        self._beats_a_slot = max(round(SLOT_MS / interval_ms), 1)
        self._slots: dict[int, Slot] = {}
        self._undrawn: deque[Beat] = deque()  # while nobody looks, they come and go at no cost

    def add(self, beat: Beat) -> None:
        self._undrawn.append(beat)
        while self._undrawn[0].at < beat.at - SLOTS * SLOT_MS:
            self._undrawn.popleft()

    def until(self, now: float, overdue: Beat | None) -> Timeline:
        self._catch_up()
        slots = self._slots
        if overdue:
            self._draw(slots := slots.copy(), overdue)
        last = int(now // SLOT_MS)
        return Timeline(last, tuple(map(slots.get, range(last - SLOTS + 1, last + 1))))

    def _catch_up(self) -> None:
        while self._undrawn:
            beat = self._undrawn.popleft()
            if beat.gaps and beat.seen == beat.expected:
                self._draw_punctual(beat)
            else:
                for each in one_by_one(beat, self._interval_ms) if beat.gaps else (beat,):
                    self._draw(self._slots, each)
            if len(self._slots) > 2 * SLOTS:
                oldest = beat.at // SLOT_MS - SLOTS
                self._slots = {number: slot for number, slot in self._slots.items() if number > oldest}

    def _draw_punctual(self, batch: Beat) -> None:
        times = list(accumulate(batch.gaps, initial=batch.at - batch.gap))[1:]
        first = 0
        while first < len(times):
            number = int(times[first] // SLOT_MS)
            end = bisect_left(times, (number + 1) * SLOT_MS, first + 1)
            old = self._slots.get(number) or Slot(0, 0, 0)
            lag = max(old.lag, max(batch.gaps[first:end]) - self._interval_ms)
            self._slots[number] = Slot(lag, old.seen + end - first, old.expected + end - first)
            first = end

    def _draw(self, slots: dict[int, Slot], beat: Beat) -> None:
        """A late beat rises through the slots that it spans, just as it did while it was being waited for."""
        due, last = beat.at - beat.lag, int(beat.at // SLOT_MS)
        missed = beat.expected - beat.seen
        for number in range(last, max(int(due // SLOT_MS), last - SLOTS) - 1, -1):
            began, ended = max(number * SLOT_MS, due), min((number + 1) * SLOT_MS, beat.at)
            share = min(missed, round((ended - began) / SLOT_MS * self._beats_a_slot)) if began > due else missed
            missed -= share
            seen = beat.seen if number == last else 0
            old = slots.get(number) or Slot(0, 0, 0)
            slots[number] = Slot(max(old.lag, ended - due), old.seen + seen, old.expected + seen + share)
