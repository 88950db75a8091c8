import codecs
import os
from pathlib import Path

import click
import msgspec

from looptop.cli.checks import CHECK_FAILED
from looptop.cli.console import say
from looptop.cli.options import PATH
from looptop.cli.progress import reading_progress
from looptop.errors import reason
from looptop.model.diff.run import Run
from looptop.outputs import json_report
from looptop.recording.format import starts_a_recording
from looptop.recording.stored import refusal

_MAX_REPORT_BYTES = 200 * 10**6
_START_BYTES = 4096
_NEXT_STEP = "Name what --record or --report FILE.json wrote"


class _Format(msgspec.Struct):
    format: int
    loops: msgspec.Raw


@click.command(short_help="Compare two runs: did the change help?")
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@click.option("--check", is_flag=True, help="Exit 3 if anything is worse.")
def diff(before: Path, after: Path, as_json: bool, check: bool) -> int:
    """Compare two runs. Each is a recording, a folder of them, or a JSON report."""
    from looptop.model.diff.verdict import compare_runs
    from looptop.outputs.diff import render_diff, render_diff_json

    compared = compare_runs(_read_run(before), _read_run(after))
    click.echo((render_diff_json if as_json else render_diff)(compared), nl=False)
    return CHECK_FAILED if check and compared.verdict in ("worse", "mixed") else 0


def _read_run(path: Path) -> Run:
    data = _read_report(path)
    data = (_report_of_recording(path) if data is None else data).removeprefix(codecs.BOM_UTF8)
    if not data.strip():
        raise refusal(path, f"it is empty. {_NEXT_STEP}")
    try:
        if (version := msgspec.json.decode(data, type=_Format).format) > json_report.FORMAT:
            raise refusal(path, f"its format is {version}, newer than this looptop's. Upgrade looptop")
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        if b'"started_at"' in data[:_START_BYTES]:
            raise refusal(path, "it is a report that was cut short or damaged. Copy it again") from None
        raise refusal(path, f"it is neither a recording nor a JSON report of looptop's. {_NEXT_STEP}") from None
    try:
        run = msgspec.json.decode(data, type=Run)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise refusal(path, f"it is a damaged report ({error}). Copy it again") from None
    if not any(loop.heartbeats.expected or loop.totals for loop in run.judged):
        raise refusal(path, "no event loop was measured in that run, so there is nothing to compare. Record it again")
    return run


def _read_report(path: Path) -> bytes | None:
    """None for a recording."""
    try:
        if os.path.isdir(name := os.path.expanduser(path)):
            return None
        with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # a pipe with no writer reads as empty
            os.set_blocking(file.fileno(), True)
            if starts_a_recording(start := file.read(_START_BYTES)):
                return None
            is_json = start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
            data = start + file.read(_MAX_REPORT_BYTES) if is_json else start
    except OSError as error:
        raise refusal(path, f"{reason(error)}. Check the path") from None
    if len(data) > _MAX_REPORT_BYTES:
        raise refusal(path, f"it is past the limit of 200 MB for a report. {_NEXT_STEP}")
    return data


def _report_of_recording(path: Path) -> bytes:
    from looptop.recording.playback import Playback
    from looptop.recording.reader import Recording

    with Recording(path) as recording, reading_progress(recording.size) as advance:
        made = (playback := Playback(recording)).play_to_end(lambda played: advance(played.bytes_read))
    if playback.cut_notice:
        say(f"{path}: {playback.cut_notice}")
    return json_report.render_report(made).encode()
