"""The JSON that users script against. Fields may be added, but never changed or removed."""

import json
from datetime import UTC, datetime
from typing import Any

from looptop.model.account import Report
from looptop.model.snapshot import Figures, LoopSnapshot, Place, Run, SiteTotal, Snapshot, Stall
from looptop.model.verdict import stalls_during

FORMAT = 1

_STALLS_A_RUN = 5

Json = dict[str, Any]


def render_report(made: Report) -> str:
    snapshot, started_at = made.snapshot, datetime.fromtimestamp(made.started_at, UTC)
    report = {
        "format": FORMAT,
        "started_at": started_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "duration_s": round((snapshot.now - snapshot.start) / 1000, 3),
        "threshold_ms": snapshot.threshold,
        "loops": [_loop(loop, snapshot.start) for loop in snapshot.loops],
        "loops_omitted": snapshot.loops_omitted,
        "runs": [_run(run, snapshot) for run in snapshot.runs if run.ended],
        "notices": snapshot.notices,
    }
    return json.dumps(report, indent=2) + "\n"


def render_runs(runtime: str, runs: list[Run], snapshot: Snapshot) -> str:
    listed = [_run(run, snapshot) for run in runs]
    return json.dumps({"format": FORMAT, "runtime": runtime, "runs": listed}, indent=2) + "\n"


def figures_json(figures: Figures) -> Json:
    lag = figures.lag
    return {
        "lag_ms": {name: lag and round(getattr(lag, name), 2) for name in ("p50", "p90", "p99", "max")},
        "elu": None if figures.elu is None else round(figures.elu, 4),
        "heartbeats": {"seen": figures.seen, "expected": figures.expected},
    }


def _loop(loop: LoopSnapshot, start: float) -> Json:
    return {
        "id": loop.id,
        "pid": loop.pid,
        "runtime": loop.runtime,
        "thread": loop.thread,
        "events_dropped": loop.events_dropped,
        "stall_count": loop.stall_count,
        **figures_json(loop.overall),
        "blocked_ms": round(loop.blocked, 2),
        "stalls": [stall_json(stall, start) for stall in loop.stalls],
        "sites": [_site_total(total) for total in loop.sites],
        "sync_io": [{"call": each.call, "site": _place(each.site), "count": each.count} for each in loop.sync_calls],
        "findings": [{"rule": finding.rule, "text": finding.text} for finding in loop.findings],
    }


def _place(place: Place) -> Json:
    return {"file": place.file, "line": place.line, "function": place.function}


def stall_json(stall: Stall, start: float) -> Json:
    return {
        "start_s": round((stall.start - start) / 1000, 3),
        "duration_ms": round(stall.duration, 2),
        "ended": stall.ended,
        "cause": stall.cause,
        "certainty": stall.certainty,
        "site": stall.site and _place(stall.site),
        "stack": [_place(place) for place in stall.stack],
        "split": [{"site": _place(place), "duration_ms": round(ms, 2)} for place, ms in stall.split],
        "task": stall.task,
        "call": stall.call,
        "phase": stall.phase,
        "gil_holder": stall.holder,
        "evidence": stall.evidence,
        "advice": stall.advice,
    }


def _site_total(total: SiteTotal) -> Json:
    return {
        "site": total.worst.site and _place(total.worst.site),
        "cause": total.worst.cause,
        "count": total.count,
        "blocked_ms": round(total.blocked, 2),
        "worst_ms": round(total.worst.duration, 2),
    }


def _run(run: Run, snapshot: Snapshot) -> Json:
    requests = run.requests
    return {
        "scenario": run.scenario,
        "parameters": run.parameters,
        "total_ms": round(run.total, 2),
        **figures_json(run.figures),
        "result": run.result,
        "error": run.error,
        "output": run.output,
        "stalls": [stall_json(stall, run.start) for stall in stalls_during(run, snapshot)[:_STALLS_A_RUN]],
        "requests": requests
        and {
            "count": requests.count,
            "errors": requests.errors,
            "latency_ms": {"p50": requests.p50, "p99": requests.p99, "max": requests.max},
        },
    }
