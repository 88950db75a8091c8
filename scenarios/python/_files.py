"""Files to read. They are made before the run's clock starts."""

import asyncio
import json
import math
import os
import time
from itertools import repeat
from pathlib import Path

from looptop_agent.lab import Lab

_RECORD = json.dumps({"sensor": "roof", "readings": [math.sqrt(n + 0.5) for n in range(50)]})
_BLOCK = 100_000
_BLOCK_EVERY_S = 0.01


def sizes(mb: int) -> list[float]:
    return [mb / 100, mb / 10, mb]


async def json_documents(lab: Lab, mb: int) -> None:
    await asyncio.wrap_future(lab.pool.submit(_write_records, lab.folder, mb, "[", ",", "]"))


async def json_lines(lab: Lab, mb: int) -> None:
    await asyncio.wrap_future(lab.pool.submit(_write_records, lab.folder, mb, "", "\n", "\n"))


async def slow_file(lab: Lab, mb: int) -> None:
    """A named pipe that gives 10 MB a second, as a network disk might. A real file would come from the cache."""
    os.mkfifo(lab.folder / "slow")
    lab.pool.submit(_trickle, lab.folder / "slow", mb)


def _write_records(folder: Path, mb: int, opening: str, between: str, closing: str) -> None:
    for size in sizes(mb):
        with open(folder / f"{size:g}", "w") as file:
            file.write(opening + _RECORD)
            file.writelines(repeat(between + _RECORD, int(size * 1e6 / len(_RECORD))))
            file.write(closing)


def _trickle(path: Path, mb: int) -> None:
    with open(path, "wb") as pipe:
        for _ in range(mb * 1_000_000 // _BLOCK):
            time.sleep(_BLOCK_EVERY_S)
            pipe.write(bytes(_BLOCK))
