"""Judges a loop's late beats, once their evidence is in."""

from typing import NamedTuple

from looptop.model.lag.beats import Beat
from looptop.model.process_state import ProcessState
from looptop.model.stalls.diagnosis import diagnose
from looptop.model.stalls.evidence import gather
from looptop.model.stalls.log import StallLog
from looptop.model.stalls.samples import Sample, SampleLog
from looptop.model.stalls.view import Stall


class LateBeat(NamedTuple):
    beat: Beat
    due: float
    idle: float | None
    samples: list[Sample]
    ended: bool = True


class StallsState:
    def __init__(self, loop_id: str, process: ProcessState) -> None:
        self.seen = SampleLog(process.code)
        self.log = StallLog()
        self._loop_id, self._process = loop_id, process
        self._judged = 0  # a reset does not clear this, so no two stalls of a loop share a number

    def judge(self, late: LateBeat) -> Stall:
        stall = self.preview(late)
        self._judged += 1
        self.log.add(stall)
        return stall

    def preview(self, late: LateBeat, ahead: int = 0) -> Stall:
        """On the evidence so far. `ahead` stalls will be judged before this one."""
        collecting_since = None if late.ended else self._process.collecting_since
        readings, collections = self.seen.readings, self.seen.collections
        seen = gather(late.due, late.beat.at, late.samples, readings, late.idle, collecting_since, collections)
        number = self._judged + ahead + 1
        return diagnose(self._loop_id, number, late.beat.at, late.beat.lag, late.ended, seen, self._process.code)

    def reset(self) -> None:
        self.log = StallLog()
