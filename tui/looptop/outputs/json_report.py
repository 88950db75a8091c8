"""The JSON that users script against. Fields may be added, but never changed or removed."""

import json
from datetime import UTC, datetime

from looptop.model.lab.comparison import Rounds, stalls_during
from looptop.model.lab.view import Run
from looptop.model.report import Report
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.outputs.topics import TOPICS
from looptop.outputs.topics.findings import finding_json
from looptop.outputs.topics.lag import figures_json
from looptop.outputs.topics.parts import Json
from looptop.outputs.topics.stalls import stall_json

FORMAT = 1

_STALLS_A_RUN = 5


def render_report(made: Report) -> str:
    snapshot, started_at = made.snapshot, datetime.fromtimestamp(made.started_at, UTC)
    report = {
        "format": FORMAT,
        "started_at": started_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "duration_s": round((snapshot.now - snapshot.start) / 1000, 3),
        "threshold_ms": snapshot.threshold,
        "loops": [_loop(loop, made) for loop in snapshot.loops],
        "loops_omitted": snapshot.loops_omitted,
        "runs": [_run(run, snapshot) for run in snapshot.runs if run.ended],
        "notices": snapshot.notices,
        "unmeasured": [
            {"feature": each.feature, "pid": each.pid, "reason": each.reason} for each in snapshot.unmeasured()
        ],
    }
    return json.dumps(report, indent=2) + "\n"


def render_runs(runtime: str, results: list[Rounds], snapshot: Snapshot) -> str:
    listed = [_run(each.typical, snapshot) | {"rounds": _rounds(each)} for each in results]
    return json.dumps({"format": FORMAT, "runtime": runtime, "runs": listed}, indent=2) + "\n"


def _loop(loop: LoopSnapshot, report: Report) -> Json:
    fields: Json = {"id": loop.id, "pid": loop.pid, "runtime": loop.runtime, "thread": loop.thread}
    fields |= {"role": loop.role, "name": loop.name or None, "folder": loop.folder or None}
    fields["events_dropped"] = loop.events_dropped
    for topic in TOPICS:
        fields |= topic.loop_json(loop, report)
    return fields


def _rounds(rounds: Rounds) -> Json:
    spreads = {"total_ms": rounds.total, "max_lag_ms": rounds.max_lag, "request_p99_ms": rounds.request_p99}
    return {"count": len(rounds.runs)} | {
        name: spread and {key: round(ms, 2) for key, ms in spread._asdict().items()} for name, spread in spreads.items()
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
        "machine_speed": run.speed,
        "findings": [finding_json(each) for each in run.findings],
        "stalls": [stall_json(stall, run.start) for stall in stalls_during(run, snapshot)[:_STALLS_A_RUN]],
        "requests": requests
        and {
            "count": requests.count,
            "errors": requests.errors,
            "latency_ms": {"p50": requests.p50, "p99": requests.p99, "max": requests.max},
        },
    }
