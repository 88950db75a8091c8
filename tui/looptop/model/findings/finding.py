"""What a rule is given, and what it gives."""

from msgspec import Struct

from looptop.model.cause import Cause
from looptop.model.code.frames import Frame
from looptop.model.code.language import Remedies
from looptop.model.lag.view import Trends
from looptop.model.resources.view import ResourcesView
from looptop.model.stalls.view import SiteTotal


class Facts(Struct, frozen=True):
    """The views of one loop that are cheap enough to take every second."""

    max_lag: float
    trends: Trends
    sites: tuple[SiteTotal, ...]
    resources: ResourcesView
    remedies: Remedies

    def without_site(self, cause: Cause) -> SiteTotal | None:
        return next((total for total in self.sites if total.worst.cause is cause and not total.worst.site), None)


class Finding(Struct, frozen=True):
    text: str
    site: Frame | None = None
    subject: str = ""  # tells apart a rule's findings that have no site, such as those of two pools
    rule: str = ""  # filled in from the rule's name

    @property
    def key(self) -> object:
        """It stays the same while the figures in the text change."""
        return self.rule, self.site, self.subject
