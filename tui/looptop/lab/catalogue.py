"""The scenarios on offer. Their files are read, never run."""

import difflib

from looptop.errors import LooptopError
from looptop.lab.runtimes import RUNTIMES
from looptop.subject import Scenario
from looptop_agent.scenarios import scenario_files


def read_catalogue(runtime: str = "asyncio") -> tuple[Scenario, ...]:
    folder, suffix, read_texts, _ = RUNTIMES[runtime]
    files = scenario_files(str(folder), suffix)
    return tuple(_describe(name, read_texts(folder / f"{stem}{suffix}")) for name, stem in files.items())


def check_names(names: list[str], catalogue: tuple[Scenario, ...]) -> None:
    known = [scenario.name for scenario in catalogue]
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known) or known
            raise LooptopError(f"There is no scenario named {name!r}. Try {' or '.join(nearest)}.")


def _describe(name: str, texts: dict[str, str]) -> Scenario:
    return Scenario(name, texts["TITLE"], texts["WATCH"], texts.get("PARTNER"), texts.get("KEY"))
