import asyncio

from looptop_agent.lab import Lab

from ._neighbours import PaymentError, charge_card, runtime_reports

TITLE = "The same error, awaited"
WATCH = "The caller gets the error where it can act on it, and the runtime has nothing to report."
ROLE = "fix"
PARTNER = "lost-error"


async def run(lab: Lab) -> str:
    with runtime_reports(lab):
        task = asyncio.create_task(charge_card())
        await asyncio.sleep(0.05)
        try:
            await task
        except PaymentError as error:
            lab.emit(f"The caller caught: {error}")
    return "still serving"
