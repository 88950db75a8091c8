"""Chooses what the page says. The template escapes every value."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from looptop import formatting
from looptop.model.cause import Cause
from looptop.model.findings.finding import work_name
from looptop.model.profile.flame import boxes, call_tree
from looptop.model.report.verdict import stalls_of_verdict, with_blame
from looptop.model.report.view import FullReport, Report, State
from looptop.model.routes.time import words
from looptop.model.waits.words import amount, with_port
from looptop.outputs import text
from looptop.outputs.html import charts
from looptop.outputs.topics import memory, routes, waits
from looptop.outputs.topics.parts import loop_name, most_blocked
from looptop.outputs.topics.profile import shown_profile
from looptop.outputs.topics.stalls import cause_words, delayed_words

_MAX_CHARTED = 8
_MAX_FINDINGS = 60
_MAX_ROWS = 30
_MAX_STALLS = 15
_MAX_LINES = 15
_NARROWEST_CALL = 0.003
# The style sheet's class for each state, and its mark.
_TONES = {State.OK: ("good", "●"), State.TROUBLE: ("bad", "■"), State.UNKNOWN: ("warn", "◆")}


def render_page(report: Report) -> str:
    loops, profile = most_blocked(report), shown_profile(report)
    sites = [total for total in report.sites if total.blocked_ms]
    stalls = [(stall, loop) for loop in loops for stall in loop.stalls if stall.cause is not Cause.SUSPENDED]
    tone, mark = _TONES[report.verdict.state]
    return (
        _environment()
        .get_template("page.html")
        .render(
            report=report,
            verdict=with_blame(report).verdict,
            tone=tone,
            label=f"{mark} {text.verdict_label(report.verdict)}",
            started=text.start_time(report),
            culprit=stalls_of_verdict(report),
            loops=loops,
            charted=loops[:_MAX_CHARTED],
            charts={loop.id: _charts(report, loop.id) for loop in loops[:_MAX_CHARTED]},
            sites=sites[:_MAX_ROWS],
            more_sites=len(sites[_MAX_ROWS:]),
            longest=sorted(stalls, key=lambda pair: -pair[0].duration)[:_MAX_STALLS],
            profile=profile,
            hot_lines=profile.lines[:_MAX_LINES] if profile else [],
            flame=list(boxes(call_tree(report.busy_time(loops)), _NARROWEST_CALL)) if profile else [],
            routes=routes.in_order(report)[:_MAX_ROWS],
            waits=(report.waits or ())[:_MAX_ROWS],
            exits=memory.exits_to_list(report)[:_MAX_ROWS],
            findings=report.findings[:_MAX_FINDINGS],
        )
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("looptop.outputs.html", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        name: getattr(formatting, name) for name in ("printable", "millis", "duration", "percent", "clock", "pid_words")
    }
    environment.filters |= {"megabytes": formatting.megabytes, "byte_trend": formatting.byte_trend}
    environment.filters |= {"counted": formatting.count, "loop_name": loop_name, "owner": text.owner}
    environment.filters["work"] = lambda stall: work_name(stall.route, stall.entry, stall.site)
    environment.filters |= {"within": text.within, "cause": cause_words, "delayed": delayed_words, "age": waits.age}
    environment.filters |= {
        "what": words.what,
        "beside": words.side_by_side,
        "kernel_wait_note": words.kernel_wait_note,
        "trend": waits.trend,
        "holders": waits.holders,
    }
    environment.globals |= {"amount": amount, "with_port": with_port}
    return environment


def _charts(report: Report, loop_id: str) -> dict[str, object] | None:
    """A JSON report has nothing to draw them from."""
    if not isinstance(report, FullReport):
        return None
    snapshot = report.snapshot
    lag = next(loop.lag.overall.lag for loop in snapshot.loops if loop.id == loop_id)
    timeline = charts.Timeline(report.whole_runs[loop_id].history, snapshot.start, snapshot.now, snapshot.threshold)
    return {"timeline": timeline, "histogram": charts.histogram(lag, snapshot.threshold)} if lag else None
