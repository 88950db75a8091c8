"""What readers ask for beyond lag and stalls."""

from collections.abc import Iterable
from typing import NamedTuple

from looptop_agent.transport.protocol import DEFAULT_STUCK_MS, Message

_LEVELS = ("off", "auto", "full")


class Detail(NamedTuple):
    level: str = "off"  # of a reader that never asks
    wanted: frozenset[str] = frozenset()  # the features that are on a screen now
    stuck_ms: float = DEFAULT_STUCK_MS
    doze: bool = False


def read_detail(command: Message) -> Detail:
    level, wanted, stuck = command.get("level"), command.get("wanted"), command.get("stuck")
    return Detail(
        level if level in _LEVELS else "off",
        frozenset(map(str, wanted) if isinstance(wanted, list) else ()),
        stuck if isinstance(stuck, int | float) and 0 < stuck < 1e13 else DEFAULT_STUCK_MS,
        command.get("doze") is True,
    )


def combine(asked: Iterable[Detail]) -> Detail:
    """The most that any reader asks for. With no reader there is no detail, and loops may doze."""
    asked = list(asked)
    return Detail(
        max((each.level for each in asked), key=_LEVELS.index, default="off"),
        frozenset().union(*(each.wanted for each in asked)),
        min((each.stuck_ms for each in asked), default=DEFAULT_STUCK_MS),
        all(each.doze for each in asked),
    )
