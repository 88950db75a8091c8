"""Chooses what the page says. The template escapes every value."""

from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from looptop import formatting
from looptop.model.cause import Cause
from looptop.model.findings import RULES
from looptop.model.profile.flame import boxes, call_tree
from looptop.model.profile.rows import profile_rows
from looptop.model.report import Report
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.model.stalls.view import SiteTotal
from looptop.outputs import text
from looptop.outputs.html import charts
from looptop.outputs.topics.parts import loop_name, most_blocked
from looptop.outputs.topics.profile import whole_profile
from looptop.outputs.topics.routes import all_routes
from looptop.outputs.topics.stalls import cause_words, delayed_words
from looptop.outputs.topics.waits import all_waits

_MAX_CHARTED = 8
_MAX_FINDINGS = 60
_MAX_SITES = 30
_MAX_STALLS = 15
_MAX_LINES = 15
_NARROWEST_CALL = 0.003


class Verdict(NamedTuple):
    kind: str
    label: str
    headline: str


def render_page(report: Report) -> str:
    snapshot = report.snapshot
    loops = most_blocked(report)
    sites = [total for total in snapshot.sites if total.blocked]
    stalls = [(stall, loop) for loop in loops for stall in loop.stalls.kept if stall.cause is not Cause.SUSPENDED]
    timelines = {
        loop.id: charts.Timeline(report.whole_runs[loop.id].history, snapshot.start, snapshot.now, snapshot.threshold)
        for loop in loops[:_MAX_CHARTED]
    }
    environment = Environment(
        loader=PackageLoader("looptop.outputs.html", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        name: getattr(formatting, name) for name in ("printable", "millis", "duration", "percent", "clock")
    }
    environment.filters |= {"counted": formatting.count, "loop_name": loop_name, "owner": text.owner}
    environment.filters |= {"within": text.within, "cause": cause_words, "delayed": delayed_words}
    return environment.get_template("page.html").render(
        snapshot=snapshot,
        started=text.start_time(report),
        verdict=_verdict(snapshot, loops, faults := [total for total in sites if not total.worst.is_expected]),
        faults=faults,
        loops=loops,
        timelines=timelines,
        histogram=charts.histogram,
        sites=sites[:_MAX_SITES],
        more_sites=len(sites[_MAX_SITES:]),
        longest=sorted(stalls, key=lambda pair: -pair[0].duration)[:_MAX_STALLS],
        profile=(profile := whole_profile(snapshot)),
        hot_lines=profile_rows(profile)[:_MAX_LINES] if profile else [],
        flame=list(boxes(call_tree(profile), _NARROWEST_CALL)) if profile else [],
        routes=all_routes(snapshot)[:_MAX_SITES],
        waits=all_waits(loops)[:_MAX_SITES],
        findings=[(finding, loop) for loop in loops for finding in loop.findings][:_MAX_FINDINGS],
    )


def _verdict(snapshot: Snapshot, loops: list[LoopSnapshot], sites: list[SiteTotal]) -> Verdict:
    if not any(loop.lag.overall.lag for loop in loops):
        return Verdict("none", "○ No data", "No event loop was measured.")
    findings = sorted((each for loop in loops for each in loop.findings), key=lambda each: RULES.index(each.rule))
    if findings and findings[0].tab == "Waits":
        return Verdict("bad", f"■ {findings[0].rule.capitalize()}", findings[0].text)
    if sites:
        blocked, stalls = sum(total.blocked for total in sites), sum(total.count for total in sites)
        hit = sum(any(total.blocked and not total.worst.is_expected for total in loop.stalls.sites) for loop in loops)
        who = "The loop was" if len(loops) == 1 else f"{hit} of {len(loops)} loops {'was' if hit == 1 else 'were'}"
        return Verdict(
            "bad",
            "■ Blocked",
            f"{who} blocked for {formatting.duration(blocked)} in {formatting.count(stalls, 'stall')}.",
        )
    if findings:
        return Verdict("warn", f"◆ No stalls, but {formatting.count(len(findings), 'finding')}", findings[0].text)
    if snapshot.agent_failures:
        return Verdict("warn", "◆ Incomplete", "No trouble was seen, but a part of looptop's agent failed.")
    if any(loop.stalls.blocked for loop in loops):
        return Verdict("good", "● Healthy", "No stalls, but for those at start-up or in worker threads.")
    return Verdict("good", "● Healthy", f"No stalls: no heartbeat was {formatting.duration(snapshot.threshold)} late.")
