"""Runs scenarios on the loop: one at a time, and only from the folders that the agent was started with."""

import asyncio
import importlib
import os
from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING

from looptop_agent.protocol import MAX_TEXT, Message, now

if TYPE_CHECKING:
    from looptop_agent.lab import Lab

TIME_CAP_S = 30


def scenario_files(folder: str, suffix: str = ".py") -> dict[str, str]:
    """The module of each scenario in a folder, by the scenario's name."""
    stems = (file.removesuffix(suffix) for file in sorted(os.listdir(folder)) if file.endswith(suffix))
    return {stem.replace("_", "-"): stem for stem in stems if not stem.startswith(("_", "."))}


class Scenarios:
    def __init__(self, folders: tuple[str, ...], announce: Callable[[Message], None]) -> None:
        self._folders = folders
        self._modules = {name: stem for folder in folders for name, stem in scenario_files(folder).items()}
        self.names = list(self._modules)
        self._announce = announce
        self._lab: Lab | None = None
        self._task: asyncio.Task[None] | None = None

    def prepare(self) -> None:
        if self._modules and self._lab is None:
            from looptop_agent.lab import Lab

            self._lab = Lab(self._folders)

    def request(self, name: object, loop: asyncio.AbstractEventLoop, loop_id: int) -> None:
        """From the agent's thread. Anything but a name from the catalogue is ignored."""
        if isinstance(name, str) and name in self._modules:
            loop.call_soon_threadsafe(self._begin, name, loop_id, context=Context())

    def _begin(self, name: str, loop_id: int) -> None:
        if self._lab is not None and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._run(name, loop_id, self._lab), name=f"scenario {name}")

    async def _run(self, name: str, loop_id: int, lab: "Lab") -> None:
        about: Message = {"loop": loop_id, "scenario": name}
        outcome: Message
        since = now()
        try:
            await lab.ready()
            module = importlib.import_module(f"{lab.PACKAGE}.{self._modules[name]}")
            since = now()
            self._announce({"type": "run_started", "at": round(since, 2)} | about)
            task = asyncio.create_task(module.run(lab), name=name)
            outcome = {"result": str(await asyncio.wait_for(task, TIME_CAP_S))[:MAX_TEXT]}
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"[:MAX_TEXT]}
        times = {"since": round(since, 2), "at": round(now(), 2)}
        self._announce({"type": "run_ended", "output": lab.take_output()} | about | times | outcome)
