"""What `looptop ps` prints."""

import json
import shutil
import sys

from looptop.formatting import percent, printable
from looptop.processes.candidate import Candidate

HEADINGS = ("PID", "USER", "RUNTIME", "CPU", "STATUS", "COMMAND")


def cells(candidate: Candidate) -> tuple[str, ...]:
    runtime = f"{candidate.runtime} {candidate.version or ''}".strip()
    program, _, arguments = candidate.command.partition(" ")
    command = f"{program.rpartition('/')[2]} {arguments}".strip()
    row = str(candidate.pid), candidate.user, runtime, percent(candidate.cpu), candidate.status, command[:500]
    return tuple(map(printable, row))


def render_table(candidates: list[Candidate]) -> str:
    if not candidates:
        return "No Python or Node.js process is running. Try looptop demo."
    rows = [HEADINGS, *map(cells, candidates)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths) if sys.stdout.isatty() else 500
    lines = []
    for *fields, command in rows:
        aligned = [
            f.rjust(w) if name in ("PID", "CPU") else f.ljust(w)
            for name, f, w in zip(HEADINGS, fields, widths, strict=False)
        ]
        lines.append("  ".join([*aligned, command[: max(room, 30)]]))
    return "\n".join(lines)


def render_json(candidates: list[Candidate]) -> str:
    rows = [
        {
            "pid": each.pid,
            "user": each.user,
            "runtime": each.runtime,
            "version": each.version,
            "command": each.command,
            "cpu_percent": None if each.cpu is None else round(each.cpu * 100, 1),
            "access": each.access,
            "workers": each.workers,
            "reason": each.obstacle or None,
            "next_step": each.next_step or None,
        }
        for each in candidates
    ]
    return json.dumps(rows, indent=2)
