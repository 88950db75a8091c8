"""Times are milliseconds."""

from collections.abc import Iterable

from msgspec import Struct

from looptop.model.code.frames import Frame, Stack


class Path(Struct, frozen=True, cache_hash=True):
    """What some samples have in common. Without a site, their time is unattributed."""

    stack: Stack
    site: Frame | None
    route: str | None

    def __deepcopy__(self, _: object) -> "Path":
        return self


class Profile(Struct, frozen=True):
    span: float = 0  # for how long the loop was sampled
    samples: int = 0
    times: dict[Path, float] = {}
    omitted: float = 0  # the time of lines that were too cheap to keep
    until: float = 0

    def __deepcopy__(self, _: object) -> "Profile":
        return self

    @property
    def busy(self) -> float:
        return sum(self.times.values()) + self.omitted

    @property
    def unattributed(self) -> float:
        return sum(ms for path, ms in self.times.items() if path.site is None)


class ProfileView(Struct, frozen=True):
    recent: tuple[Profile, ...]  # the pieces of the last WINDOW_MS; see merge_profiles
    overall: Profile


class HotSpot(Struct, frozen=True):
    """The function that took most of a busy spell."""

    site: Frame  # its hottest line
    share: float  # the function's, of the busy time
    route: str | None


class Spin(Struct, frozen=True):
    site: Frame | None
    route: str | None
    turns_a_second: float | None
    span: float
    until: float


def merge_profiles(profiles: Iterable[Profile]) -> Profile:
    span = omitted = until = 0.0
    samples, times = 0, dict[Path, float]()
    for each in profiles:
        span, samples, omitted = span + each.span, samples + each.samples, omitted + each.omitted
        until = max(until, each.until)
        if not times:
            times = each.times.copy()
            continue
        for path, ms in each.times.items():
            times[path] = times.get(path, 0) + ms
    return Profile(span, samples, times, omitted, until)
