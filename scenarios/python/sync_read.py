from looptop_agent.lab import Lab

from ._files import slow_file

TITLE = "Reading a slow file on the loop"
WATCH = "The loop does nothing but wait for the file, and nobody else gets a turn."
ROLE = "problem"
PARTNER = "stream-read"
PARAMETERS = {"mb": (1, 12, 100)}


prepare = slow_file  # a pipe: 10 MB a second


async def run(lab: Lab, mb: int) -> int:
    with open(lab.folder / "slow", "rb") as file:
        return len(file.read())
