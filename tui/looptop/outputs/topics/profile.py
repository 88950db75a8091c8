from collections.abc import Iterable, Iterator

from looptop.formatting import count, duration, percent
from looptop.model.findings.finding import in_route
from looptop.model.profile.rows import profile_rows
from looptop.model.profile.view import Profile, merge_profiles
from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.outputs.topics.parts import Json, MetricSpec, Series, frame_json, section

METRICS: tuple[MetricSpec, ...] = ()

_MAX_LINES = 500
_SUMMARY_LINES = 5
_SUMMARY_SHARE = 0.02
_FEWEST_SAMPLES = 20  # fewer say nothing of shares


def loop_json(loop: LoopSnapshot, report: Report) -> Json:
    if loop.profile is None or not (busy := (profile := loop.profile.overall).busy):
        return {"profile": None}
    rows = profile_rows(profile)[:_MAX_LINES]
    lines = [{"site": frame_json(row.site), "share": round(row.share, 4), "route": row.route} for row in rows]
    figures = {"samples": profile.samples, "sampled_ms": round(profile.span, 2), "busy_ms": round(busy, 2)}
    return {"profile": figures | {"unattributed": round(profile.unattributed / busy, 4), "lines": lines}}


def whole_profile(snapshot: Snapshot) -> Profile | None:
    """Of all loops, if there is enough of it to show."""
    profile = merge_profiles(loop.profile.overall for loop in snapshot.loops if loop.profile)
    return profile if profile.samples >= _FEWEST_SAMPLES and profile.busy else None


def summary(report: Report) -> Iterator[str]:
    if (profile := whole_profile(report.snapshot)) is None:
        return section("Busy time by line", "profile", [], report)
    unattributed = f", {percent(profile.unattributed / profile.busy)} unattributed" if profile.unattributed else ""
    title = f"Busy time by line ({duration(profile.busy)}, {count(profile.samples, 'sample')}{unattributed})"
    rows = [row for row in profile_rows(profile)[:_SUMMARY_LINES] if row.share >= _SUMMARY_SHARE]
    lines = [f"{percent(row.share):>4}  {row.site.short}{in_route(row.route)}" for row in rows]
    return section(title, "profile", lines or [f"No line has {percent(_SUMMARY_SHARE)} of it."], report)


def series(loop: LoopSnapshot, totals: Totals) -> Iterable[Series]:
    return ()
