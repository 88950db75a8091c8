"""The options that demo, run and attach share."""

import inspect
import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from looptop.model.settings import Settings

_YEAR_S = 365 * 24 * 3600


def _number(unit: str, least: float, text: str) -> Any:
    def parse(given: str | float) -> float:
        try:
            value = float(str(given).strip().removesuffix("ms" if unit == "MS" else "s"))
        except ValueError:
            value = math.nan
        if not least <= value <= _YEAR_S:
            words = "milliseconds" if unit == "MS" else "seconds"
            raise typer.BadParameter(f"{given!r} is not a number of {words} from {least:g} to {_YEAR_S:,}.")
        return value

    return typer.Option(parser=parse, metavar=unit, help=text)


def _folder(given: str) -> Path:
    path = Path(os.path.expanduser(given))
    if not os.path.isdir(path):
        raise typer.BadParameter(f"{given!r} is not a folder.")
    return path


def path_option(text: str, metavar: str = "FILE") -> Any:
    return typer.Option(parser=Path, metavar=metavar, help=text)


def choice_option(*choices: str, text: str) -> Any:
    def parse(given: str) -> str:
        if given.lower() not in choices:
            raise typer.BadParameter(f"{given!r} is not one of {', '.join(choices)}.")
        return given.lower()

    return typer.Option(parser=parse, metavar="|".join(choices), help=text)


Runtime = Annotated[str, choice_option("asyncio", "uvloop", text="The kind of event loop.")]
TraceSyncIo = Annotated[
    bool, typer.Option("--trace-sync-io", help="List synchronous I/O on the loop, however short. It slows the app.")
]


@dataclass(frozen=True)
class WatchOptions:
    headless: Annotated[bool, typer.Option("--headless", help="No dashboard; the default without a terminal.")] = False
    duration: Annotated[float | None, _number("SECONDS", 0.001, "Stop watching after this long.")] = None
    threshold: Annotated[float, _number("MS", 1, "The lag that counts as a stall.")] = 50
    warmup: Annotated[float, _number("SECONDS", 0, "Leave out each loop's first seconds.")] = 0
    grace: Annotated[
        float | None, _number("SECONDS", 0, "The wait between SIGTERM and SIGKILL: 30, or 2 after --duration.")
    ] = None
    max_lag: Annotated[float | None, _number("MS", 0.001, "Exit 3 if any loop's lag reaches this.")] = None
    report: Annotated[Path | None, path_option("Write a report at the end: .json.")] = None
    app_root: Annotated[
        list[Path] | None,
        typer.Option(parser=_folder, metavar="DIR", help="Your own code, if it is installed like a library."),
    ] = None

    @property
    def has_dashboard(self) -> bool:
        # The dashboard draws on stderr and reads stdin; a redirected stdout means that a script is listening.
        terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
        return terminal and not self.headless and os.environ.get("TERM") != "dumb"

    def settings(self, *more_app_roots: Path) -> Settings:
        roots = [*(self.app_root or ()), *more_app_roots]
        # A program may know its files by either name.
        spellings = {spell(root) for root in roots for spell in (os.path.abspath, os.path.realpath)}
        return Settings(self.threshold, self.warmup * 1000, tuple(sorted(spellings)))


def with_watch_options(command: Callable[..., int]) -> Callable[..., int]:
    """Show Typer each field of WatchOptions as an option, and give the command one `options` argument."""
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
    shared = [
        inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type)
        for field in fields(WatchOptions)
    ]

    @wraps(command)
    def expanded(**given: Any) -> int:
        return command(WatchOptions(**{each.name: given.pop(each.name) for each in shared}), **given)

    expanded.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
    return expanded
