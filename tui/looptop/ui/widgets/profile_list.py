from collections.abc import Hashable, Sequence

from rich.segment import Segment

from looptop.formatting import count, duration, percent, printable
from looptop.model.code.frames import Frame, Origin
from looptop.model.profile.rows import GROUPINGS, ProfileRow, profile_rows
from looptop.model.profile.view import Profile
from looptop.model.routes.rows import with_threads
from looptop.outputs.bars import bar
from looptop.ui.rows import Row, clip, column, fit, place_column, route_column
from looptop.ui.view import View
from looptop.ui.widgets.feature_table import FeatureTable
from looptop.ui.widgets.table import Order

_NAME, _FUNCTION, _ROUTE = 24, 20, 22
_SMALLEST_SHARE = 0.005  # less would read 0%
_SOURCE = 20  # the least room in which source text is of use


def profile_titles(view: View, title: str, profile: Profile) -> tuple[str, str]:
    if not profile.busy:
        return f"{title} · {view.span}{view.scope}", ""
    # For the whole run, show a duration and not a percentage. Mostly the busy periods were sampled, so a percentage of
    # the sampled time would be too high.
    in_threads = sum(ms for path, ms in profile.times.items() if path.in_thread)
    on_loop = profile.busy - in_threads
    busy = duration(on_loop) if view.whole_run else percent(min(on_loop / (profile.span or 1), 1))
    threads = f"threads {duration(in_threads)}" if in_threads >= profile.busy * _SMALLEST_SHARE else ""
    figures = f"busy {busy} · {threads or count(profile.samples, 'sample')}"
    return (
        f"{title} · {view.span}{view.scope} · {figures}",
        f"{percent(profile.unattributed / profile.busy)} unattributed",
    )


def why_no_profile(view: View) -> str:
    if view.whole_run or not any(loop.profile for loop in view.loops):
        return "No samples yet. Only a loop's busy time is sampled."
    return "No samples in the last 10 s. Press h for the whole run."


class ProfileList(FeatureTable[ProfileRow]):
    """Where the busy time goes."""

    EVERY_MS = EVERY_STALLED_MS = 1000
    FEATURES = ("profile",)
    GROUPINGS = tuple(GROUPINGS)

    _profile = Profile()
    _earlier: dict[Hashable, float] | None = None

    def all_items(self, view: View) -> Sequence[ProfileRow]:
        self._profile, grouping = with_threads(view.loops, view.whole_run), self.GROUPINGS[self.grouping]
        earlier = profile_rows(with_threads(view.loops_before, False), grouping) if view.before else None
        self._earlier = None if earlier is None else {self.key(row): row.share for row in earlier}
        return [row for row in profile_rows(self._profile, grouping) if row.share >= _SMALLEST_SHARE]

    def orders(self) -> Sequence[Order]:
        return [("share", lambda row: row.share), ("own code", lambda row: (row.site.origin is Origin.APP, row.share))]

    def words(self, item: ProfileRow) -> str:
        return f"{item.name} {item.site.full} {item.route or ''}"

    def titles(self, view: View, order: str, items: Sequence[ProfileRow]) -> tuple[str, str]:
        first = "" if order == "share" else f", {order} first"
        return profile_titles(view, f"Top by {self.GROUPINGS[self.grouping]}{first}", self._profile)

    def why_empty(self, view: View) -> str:
        return why_no_profile(view)

    def key(self, item: ProfileRow) -> Hashable:
        return item.key

    def site(self, item: ProfileRow) -> Frame | None:
        return item.site

    def header(self, view: View, width: int) -> str:
        bar_width, name, function, route = self._widths(width)
        was = "" if self._earlier is None else " was"
        columns = fit(self.GROUPINGS[self.grouping], name), fit("function", function), fit("route", route)
        return f"busy {'':<{bar_width}}{was} {''.join(columns)}{'source' if self.grouping == 0 else 'hottest line'}"

    def row(self, item: ProfileRow, view: View, width: int) -> Row:
        palette, (bar_width, name, function, route) = view.palette, self._widths(width)
        excerpt, is_own = view.snapshot.excerpt(item.site), item.site.origin is Origin.APP
        last = item.site.short if self.grouping else printable(excerpt.text.strip()) if excerpt else ""
        if sum(ms for path, ms in item.times.items() if path.in_thread) > item.ms / 2:
            last = f"in a thread: {last}"
        was = (
            ""
            if self._earlier is None
            else f"{percent(self._earlier.get(self.key(item), 0 if self._earlier else None)):>4}"
        )
        fit_name = column if self.grouping else place_column
        row = [
            Segment(f"{percent(item.share):>4} ", palette.strong),
            Segment(bar(item.share, bar_width), palette.poor if is_own else palette.muted),
            Segment(was + " ", palette.muted),
            Segment(fit_name(item.name, name), palette.accent if is_own else palette.plain),
            Segment(column(printable(item.site.function), function)),
            Segment(route_column(printable(item.route or ""), route)),
            Segment(last, palette.muted),
        ]
        return clip(row, width)

    def _widths(self, width: int) -> tuple[int, int, int, int]:
        """The widths of the bar, the name, the function and the route. Each fits its texts, up to a limit."""
        rows, scale = self._items[:20], 1 if width < 110 else 1.6
        name = min(max((len(row.name) for row in rows), default=0), _NAME * scale) + 2
        function = min(max((len(row.site.function) for row in rows), default=0), _FUNCTION * scale) + 2
        route = min(max((len(row.route) + 2 for row in rows if row.route), default=0), _ROUTE * scale)
        bar_width, name = min(width // 10, 20), max(name, 10)
        is_cramped = 6 + bar_width + name + function + route + _SOURCE > width and self.grouping == 0
        return (
            bar_width,
            int(name),
            0 if is_cramped or self.GROUPINGS[self.grouping] not in ("line", "function") else int(max(function, 10)),
            int(route),
        )
