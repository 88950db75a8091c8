import asyncio
import json

from looptop_agent.lab import Lab

from ._files import json_documents, sizes

TITLE = "Big JSON in one call"
WATCH = "Three documents, each ten times the last: lag grows with the size."
ROLE = "problem"
PARTNER = "json-lines"
PARAMETERS = {"mb": (1, 100, 200)}


prepare = json_documents


async def run(lab: Lab, mb: int) -> int:
    records = 0
    for size in sizes(mb):
        read = (lab.folder / f"{size:g}").read_bytes
        data = await asyncio.to_thread(read)
        with lab.stopwatch(f"{size:g} MB"):
            records += len(json.loads(data))
    return records
