"""The profile and the stalls of each loop, and the time of each route, in speedscope's own format."""

import json
from collections.abc import Iterator

from looptop import __version__
from looptop.model.code.frames import Frame
from looptop.model.report.view import Report
from looptop.model.routes.time.split import Part
from looptop.outputs.topics.parts import Json, loop_name

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"

_Name = Frame | str
_Weighted = list[tuple[list[_Name], float]]  # stacks, outermost first


def render_speedscope(report: Report) -> str:
    indexes: dict[_Name, int] = {}
    profiles = [
        {"type": "sampled", "name": name, "unit": "milliseconds", "startValue": 0}
        | {"endValue": round(sum(ms for _, ms in stacks), 2), "weights": [round(ms, 2) for _, ms in stacks]}
        | {"samples": [[indexes.setdefault(each, len(indexes)) for each in stack] for stack, _ in stacks]}
        for name, stacks in _profiles(report)
        if stacks
    ]
    about = {"$schema": _SCHEMA, "exporter": f"looptop {__version__}"}
    return json.dumps(about | {"shared": {"frames": list(map(_frame, indexes))}, "profiles": profiles}) + "\n"


def _profiles(report: Report) -> Iterator[tuple[str, _Weighted]]:
    for loop in report.loops:
        busy: _Weighted = []
        for path, ms in report.busy_time([loop]).times.items():
            route: list[_Name] = [path.route] if path.route else []
            busy.append(([*route, *reversed(path.stack)] if path.stack else [*route, "unattributed"], ms))
        yield f"Busy time: {loop_name(loop)}", busy
        stalls = report.stall_stacks(loop)
        yield f"Stalls: {loop_name(loop)}", [([each.cause, *reversed(each.stack)], each.blocked) for each in stalls]
    for each in report.routes:
        yield f"Time of one request: {each.route}", [stack for part in each.time or () for stack in _part_stacks(part)]


def _part_stacks(part: Part) -> _Weighted:
    inner: list[_Name] = [*([part.site] if part.site else []), f"{part.kind} {part.on or ''}".rstrip()]
    rest_ms = round(part.ms - sum(caller.ms for caller in part.callers), 2)
    return [
        *(([caller.site, *inner], caller.ms) for caller in part.callers),
        *([(inner, rest_ms)] if rest_ms > 0 else []),
    ]


def _frame(name: _Name) -> Json:
    return {"name": name} if isinstance(name, str) else {"name": name.function, "file": name.file, "line": name.line}
