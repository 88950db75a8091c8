"""What a rule is given, and what it gives."""

from collections.abc import Callable

from msgspec import Struct

from looptop.formatting import printable
from looptop.model.cause import Cause
from looptop.model.code.frames import Frame, entry_of
from looptop.model.code.language import Remedies
from looptop.model.lag.view import WINDOW_MS, Trends
from looptop.model.memory.view import MemoryView
from looptop.model.profile.view import HotSpot, Spin
from looptop.model.resources.view import ResourcesView
from looptop.model.routes.failing import FailingRoute
from looptop.model.routes.time.troubles import Repeat, Starved
from looptop.model.stalls.view import SiteTotal
from looptop.model.waits.view import Wait, WaitsView

STILL_BUSY_MS = 3000  # a time of overload or spinning that was last seen this long ago is over


class Facts(Struct, frozen=True):
    """The views of one loop that are cheap enough to take every second."""

    now: float
    is_running: bool
    trends: Trends
    sites: tuple[SiteTotal, ...]  # without those of start-up
    resources: ResourcesView
    memory: MemoryView | None  # of its process, which only one of that process's loops is given
    ran_out_of_heap: bool
    hot_spots: tuple[HotSpot, ...]
    spins: tuple[Spin, ...]
    waits: WaitsView | None
    failing: tuple[FailingRoute, ...]
    repeats: tuple[Repeat, ...]
    starved: tuple[Starved, ...]
    # The route of each line that runs in a thread. It is costly, so it is worked out only when a rule asks.
    thread_routes: Callable[[], dict[Frame, str]]
    remedies: Remedies

    def is_recent(self, at: float, within_ms: float = WINDOW_MS) -> bool:
        return self.now - at < within_ms

    def all_waits(self) -> list[tuple[Wait, bool]]:
        """The groups of the last census, each with True, and then those that were in trouble earlier, with False."""
        now, past = (self.waits.groups, self.waits.past) if self.waits else ((), ())
        return [*((wait, True) for wait in now), *((wait, False) for wait in reversed(past))]

    def troubled_waits(self, trouble: str) -> list[tuple[Wait, bool]]:
        """The groups that have or had this trouble, each with whether it goes on."""
        return [(wait, is_open) for wait, is_open in self.all_waits() if wait.trouble == trouble]

    def without_site(self, cause: Cause) -> SiteTotal | None:
        return next(
            (
                total
                for total in self.sites
                if total.worst.cause is cause and not total.worst.site and not total.is_rest
            ),
            None,
        )


class Finding(Struct, frozen=True):
    text: str
    site: Frame | None = None
    subject: str = ""  # tells apart a rule's findings that have no site, such as those of two pools
    route: str | None = None
    is_open: bool = False  # its trouble goes on
    tab: str = "Stalls"  # where its evidence is
    brief: tuple[str, ...] = ()  # shorter wordings, for a narrow banner
    rule: str = ""  # filled in from the rule's name

    @property
    def key(self) -> object:
        """It stays the same while the figures in the text change."""
        return self.rule, self.site, self.subject

    @property
    def repeats_stalls(self) -> bool:
        """True if it only restates stalls, so that outputs which list the stalls can leave it out."""
        return self.rule in ("blocking-site", "lag-spike")


def work_name(route: str | None, entry: Frame | None = None, site: Frame | None = None) -> str:
    """The route. Failing that the entry, unless the site already names that function. Otherwise nothing."""
    if route:
        return printable(route)
    if entry is None or (site and site.function_key == entry.function_key):
        return ""
    return f"from {printable(entry.function) if entry.has_name else entry.place}"


def in_route(route: str | None, entry: Frame | None = None, site: Frame | None = None) -> str:
    """Returns " (GET /x)" or the like, to follow a site. The route `(other)` gets no second pair of brackets."""
    name = work_name(route, entry, site)
    return "" if not name else f" {name}" if name.startswith("(") else f" ({name})"


def in_work(wait: Wait) -> str:
    """Like `in_route`, with the wait's first route, or else its entry."""
    return in_route(next(iter(wait.routes), None), entry_of(wait.stack), wait.site)


def at_site(site: Frame | None) -> str:
    return f" at {site.short}" if site else ""
