from asyncio import to_thread

from looptop_agent.lab import Lab

from ._files import slow_file

TITLE = "The same file, as a stream"
WATCH = "The file is just as slow, but the loop is free while each block is on its way."
ROLE = "fix"
PARTNER = "sync-read"
PARAMETERS = {"mb": (1, 12, 100)}


prepare = slow_file  # a pipe: 10 MB a second


async def run(lab: Lab, mb: int) -> int:
    size, path = 0, lab.folder / "slow"
    with await to_thread(path.open, "rb") as file:
        while block := await to_thread(file.read, 2**18):
            size += len(block)
    return size
