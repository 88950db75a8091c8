from enum import StrEnum

from msgspec import Struct


class Access(StrEnum):
    AGENT = "agent"
    INJECTABLE = "injectable"
    NONE = "none"


class Candidate(Struct, frozen=True):
    """A Python or Node.js process, and whether it can be watched."""

    pid: int
    user: str
    runtime: str
    version: str | None
    command: str
    access: Access
    obstacle: str = ""  # why not, in a few words
    next_step: str = ""
    cpu: float | None = None

    @property
    def status(self) -> str:
        return {Access.AGENT: "has an agent", Access.INJECTABLE: "can be injected"}.get(self.access, self.obstacle)

    @property
    def refusal(self) -> str:
        return f"Cannot attach to {self.pid}: {self.obstacle}. {self.next_step}"

    @property
    def consent_question(self) -> str:
        effect = "opens its inspector for a moment" if self.runtime == "node" else "pauses it for about 0.2 s"
        return f"Process {self.pid} has no agent. Putting one in {effect}. Do that, for it and for its children?"
