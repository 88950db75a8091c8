"""A line for each stall as it happens, for runs without the dashboard."""

from collections.abc import Iterator

from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.outputs.text import stall_line
from looptop.words import count

_LASTING_MS = 1000


class StallStream:
    def __init__(self) -> None:
        self._told: dict[str, int] = {}  # by loop, the number of the last stall that was printed
        self._lasting: dict[str, int] = {}
        self._notices = 0

    def news(self, snapshot: Snapshot) -> Iterator[str]:
        yield from snapshot.notices[self._notices :]
        self._notices = len(snapshot.notices)
        self._told = {loop.id: self._told.get(loop.id, 0) for loop in snapshot.loops}
        self._lasting = {name: number for name, number in self._lasting.items() if name in self._told}
        for loop in snapshot.loops:
            yield from self._loop_news(loop)

    def _loop_news(self, loop: LoopSnapshot) -> Iterator[str]:
        current = loop.current_stall
        for stall in loop.stalls:
            if stall is not current and (skipped := stall.number - self._told[loop.id] - 1) >= 0:
                if skipped:
                    yield f"{count(skipped, 'more stall')} in pid {loop.pid}, too many to list"
                self._told[loop.id] = stall.number
                yield stall_line(stall, loop)
        if current and current.duration >= _LASTING_MS and self._lasting.get(loop.id) != current.number:
            self._lasting[loop.id] = current.number
            yield stall_line(current, loop)
