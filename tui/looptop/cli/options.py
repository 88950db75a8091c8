"""The options that several commands share."""

import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from looptop.cli.units import parse_keep, parse_time
from looptop.errors import UsageError
from looptop.model.findings import RULES
from looptop.model.settings import DetailLevel, Settings
from looptop.processes.system import system
from looptop.recording.folder import Keep

PATH = click.Path(path_type=Path, readable=False)
FORMATS = ".html, .txt, .json, .folded, .speedscope.json, or - for JSON on stdout"
FOLDER = click.Path(path_type=Path, exists=True, file_okay=False)

_LEAST_THRESHOLD_MS = 1.0


def _parse_rules(given: str) -> frozenset[str]:
    names = frozenset(re.split(r"[,\s]+", given.lower().replace("_", "-"))) - {""}
    if not names or not names.issubset(RULES):
        raise ValueError(f"{min(names.difference(RULES), default=given)!r} is not a rule. Use {', '.join(RULES)}.")
    return names


def time_option(name: str, unit: str, least: float, text: str, default: float | None = None) -> Callable[[Any], Any]:
    parse = click.types.FuncParamType(wraps(parse_time)(partial(parse_time, unit, least)))
    return click.option(name, type=parse, default=default, metavar="MS" if unit == "ms" else "SECONDS", help=text)


def _parse_address(given: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([\w:.%]+)\]:|([\w.-]{0,253}):)?(\d{1,5})", given.strip(), re.ASCII)
    if not found or int(found[3]) > 65535:
        raise ValueError(f"{given!r} is not a port or HOST:PORT, such as 9464 or 0.0.0.0:9464.")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def spell_roots(roots: Sequence[Path], pid: int | None = None) -> tuple[str, ...]:
    """Returns each folder both as given and with its links resolved, since a program may use either path.

    With a PID, the folders are those that its process sees, which may be in another container.
    """
    for root in roots:
        if not os.path.isdir(f"{system.root_of(pid) if pid else ''}/{os.path.abspath(root)}"):
            raise UsageError(f"--app-root {root} does not exist. Name the folder that holds your code.")
    return tuple(sorted({spell(root) for root in roots for spell in (os.path.abspath, os.path.realpath)}))


def has_terminal() -> bool:
    # The dashboard draws on stderr and reads stdin; a redirected stdout means that a script is listening.
    terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
    return terminal and os.environ.get("TERM") != "dumb"


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
trace_sync_io_option = click.option(
    "--trace-sync-io", is_flag=True, help="List synchronous I/O on the loop, however short. It slows the app."
)
stuck_option = time_option(
    "--stuck", "s", 0.1, "How long a wait must last to count as stuck: 10 by default.", default=10
)
app_root_option = click.option(
    "--app-root",
    type=click.Path(path_type=Path, file_okay=False),
    multiple=True,
    metavar="DIR",
    help="Your own code, if it is installed like a library.",
)

_WATCH_OPTIONS = [
    click.option("--headless", is_flag=True, help="No dashboard; the default without a terminal."),
    time_option("--duration", "s", 0.001, "Stop watching after this long. Any time may have a unit, as in 5m."),
    time_option(
        "--threshold", "ms", _LEAST_THRESHOLD_MS, "The lag that counts as a stall: 50, or --max-lag if that is less."
    ),
    time_option("--warmup", "s", 0, "Leave out each loop's first seconds.", default=0),
    time_option("--grace", "s", 0, "The wait between SIGTERM and SIGKILL: 30, or 2 after --duration."),
    time_option("--max-lag", "ms", 0.001, "Exit 3 if any loop's lag reaches this, and 1 if no loop is seen."),
    click.option(
        "--detail",
        type=click.Choice(["auto", "full", "off"], case_sensitive=False),
        default="auto",
        help="The profile, routes and waits: within a small cost (auto), always (full), or never (off).",
    ),
    stuck_option,
    click.option(
        "--fail-on",
        type=_parse_rules,
        multiple=True,
        callback=lambda _context, _option, given: frozenset().union(*given),
        metavar="RULE,…",
        help="Exit 3 if one of these findings fired, such as leak,deadlock.",
    ),
    click.option("--report", type=PATH, multiple=True, metavar="FILE", help=f"Write a report at the end: {FORMATS}."),
    click.option("--log", type=PATH, metavar="FILE", help="Add a line of JSON for each stall and finding."),
    click.option("--record", type=PATH, metavar="FILE", help="Write a recording as it goes, for replay and report."),
    click.option(
        "--keep", type=parse_keep, metavar="2h|200MB", help="Record for ever into a folder, keeping only the latest."
    ),
    click.option(
        "--listen",
        type=_parse_address,
        metavar="[HOST:]PORT",
        help="Serve /metrics and /healthz, on 127.0.0.1 by default.",
    ),
    app_root_option,
]


@dataclass(frozen=True)
class WatchOptions:
    headless: bool
    duration: float | None
    threshold: float | None
    warmup: float
    grace: float | None
    max_lag: float | None
    detail: DetailLevel
    stuck: float
    fail_on: frozenset[str]
    report: tuple[Path, ...]
    log: Path | None
    record: Path | None
    keep: Keep | None
    listen: tuple[str, int] | None
    app_root: tuple[Path, ...]

    @property
    def has_dashboard(self) -> bool:
        return not self.headless and has_terminal()

    def settings(self, *more_app_roots: Path, pid: int | None = None) -> Settings:
        roots = spell_roots([*self.app_root, *more_app_roots], pid)
        # Only a stall has a line to blame, so by default any lag that fails --max-lag must count as one.
        threshold = self.threshold or max(min(self.max_lag or math.inf, Settings().threshold_ms), _LEAST_THRESHOLD_MS)
        return Settings(threshold, self.warmup * 1000, roots, self.detail, self.stuck * 1000)


def watch_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the options of demo, run and attach, and give them to the command as its first argument."""

    @wraps(command)
    def with_options(**given: Any) -> int:
        return command(WatchOptions(**{field.name: given.pop(field.name) for field in fields(WatchOptions)}), **given)

    for option in reversed(_WATCH_OPTIONS):
        option(with_options)
    return with_options
