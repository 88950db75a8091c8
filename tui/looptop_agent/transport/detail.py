"""What readers ask for beyond lag and stalls."""

from collections.abc import Iterable
from typing import NamedTuple

from looptop_agent.transport.protocol import Message

_LEVELS = ("off", "auto", "full")


class Detail(NamedTuple):
    level: str = "off"  # of a reader that never asks
    wanted: frozenset[str] = frozenset()  # the features that are on a screen now
    doze: bool = False


def read_detail(command: Message) -> Detail:
    level, wanted = command.get("level"), command.get("wanted")
    return Detail(
        level if level in _LEVELS else "off",
        frozenset(map(str, wanted) if isinstance(wanted, list) else ()),
        command.get("doze") is True,
    )


def combine(asked: Iterable[Detail]) -> Detail:
    """The most that any reader asks for. With no reader there is no detail, and loops may doze."""
    asked = list(asked)
    return Detail(
        max((each.level for each in asked), key=_LEVELS.index, default="off"),
        frozenset().union(*(each.wanted for each in asked)),
        all(each.doze for each in asked),
    )
