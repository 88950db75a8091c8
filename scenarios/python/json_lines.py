import asyncio
import json

from looptop_agent.lab import Lab

from ._files import json_lines, sizes

TITLE = "The same records, line by line"
WATCH = "Lag stays flat at any size, since the loop gets a turn between blocks of lines."
ROLE = "fix"
PARTNER = "json-parse"
PARAMETERS = {"mb": (1, 100, 200)}


prepare = json_lines


async def run(lab: Lab, mb: int) -> int:
    records = 0
    for size in sizes(mb):
        path = lab.folder / f"{size:g}"
        with path.open("rb") as file, lab.stopwatch(f"{size:g} MB"):
            while lines := await asyncio.to_thread(file.readlines, 200_000):
                for line in lines:
                    json.loads(line)
                records += len(lines)
    return records
