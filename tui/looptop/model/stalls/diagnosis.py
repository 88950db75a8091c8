"""Joins the cause, the blamed line and the advice into one Stall."""

from msgspec.structs import replace

from looptop.model.cause import Cause
from looptop.model.code.code import Code
from looptop.model.stalls.advice import advise
from looptop.model.stalls.blame import Blame, blame
from looptop.model.stalls.causes import judge_cause
from looptop.model.stalls.evidence import Evidence
from looptop.model.stalls.view import Stall

_OWN_LINE = (Cause.CPU, Cause.BLOCKING_CALL, Cause.MICROTASKS, Cause.UNKNOWN)


def diagnose(loop_id: str, number: int, end: float, lag: float, ended: bool, seen: Evidence, code: Code) -> Stall:
    if not code.language.has_gil:  # so no other thread can hold the loop up
        seen = replace(seen, others_cpu=0, agent_runnable=0)
    own = blame(seen)
    cause, evidence = judge_cause(seen, own)
    blamed = own if cause in _OWN_LINE else blame(seen, holder=True) if cause is Cause.GIL else Blame()
    excerpt = code.excerpt(blamed.site)
    return Stall(
        loop_id=loop_id,
        number=number,
        start=end - lag,
        duration=lag,
        ended=ended,
        cause=cause,
        certainty=blamed.certainty,
        site=blamed.site,
        stack=blamed.stack,
        split=blamed.split,
        task=blamed.task,
        holder=blamed.thread,
        evidence=evidence,
        advice=advise(cause, blamed, excerpt, code.language),
        excerpt=excerpt,
        call=blamed.call,
        phase=code.language.phase(blamed.stack),
    )
