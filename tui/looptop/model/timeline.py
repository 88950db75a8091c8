"""The last minute of a loop, in tenths of a second."""

from looptop.model.snapshot import Slot, Timeline
from looptop.model.tally import Beat

SLOT_MS = 100
SLOTS = 600


class TimelineBuilder:
    def __init__(self, interval_ms: float) -> None:
        self._beats_a_slot = max(round(SLOT_MS / interval_ms), 1)
        self._slots: dict[int, Slot] = {}

    def add(self, beat: Beat) -> None:
        self._draw(self._slots, beat)
        if len(self._slots) > 2 * SLOTS:
            oldest = beat.at // SLOT_MS - SLOTS
            self._slots = {number: slot for number, slot in self._slots.items() if number > oldest}

    def until(self, now: float, overdue: Beat | None) -> Timeline:
        slots = self._slots
        if overdue:
            self._draw(slots := slots.copy(), overdue)
        last = int(now // SLOT_MS)
        return Timeline(last, tuple(map(slots.get, range(last - SLOTS + 1, last + 1))))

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
