import asyncio

from looptop_agent.lab import Lab

from ._neighbours import charge_card, runtime_reports

TITLE = "An error that nobody awaits"
WATCH = "The caller sees nothing wrong. Only the runtime reports it, and the process survives."
ROLE = "problem"
PARTNER = "handled-error"


async def run(lab: Lab) -> str:
    with runtime_reports(lab):
        task = asyncio.create_task(charge_card())
        await asyncio.sleep(0.05)
        del task  # and nobody ever awaited it
        lab.emit("The caller saw no error.")
    return "still serving"
