"""What is being watched, as the commands and the screens see it. `control` and `lab` provide the kinds."""

from typing import NamedTuple, Protocol

NO_LOOP_REASONS = (
    "It must be Python 3.10+ running asyncio or uvloop, without -I, -E or -S, or Node.js 20+ without its permission "
    "model, and not behind something that clears the environment, such as sudo or docker."
)
NO_LOOP_UNDER_PERMISSIONS = "Node's permission model keeps the agent out. Run it without that flag to watch it."


class Output(Protocol):
    def read_new(self) -> str:
        """What the command has written since the last call."""


class Scenario(NamedTuple):
    name: str
    title: str
    watch: str
    partner: str | None
    key: str | None


class Subject:
    label = ""
    url: str | None = None
    output: Output | None = None
    scenarios: tuple[Scenario, ...] = ()
    quit_question: str | None = None  # set where leaving would end something of the user's
    waiting_hint = "It has not run an event loop yet."

    def ending(self) -> str | None:
        """How it ended, in a sentence, or None while it runs."""
        raise NotImplementedError

    def has_failed(self) -> bool:
        """Whether it could not be watched, and a notice has said why."""
        return False

    def stop(self, grace_s: float) -> None:
        """End it, if it is looptop's to end."""

    def exit_status(self) -> int:
        return 0
