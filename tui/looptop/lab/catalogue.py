"""The scenarios on offer. Their files are read, never run."""

import ast
import difflib
from pathlib import Path

from looptop.errors import LooptopError
from looptop.subject import Scenario
from looptop_agent.scenarios import scenario_files

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout at its top.
_ROOT = _PACKAGE / "scenarios" if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parents[1] / "scenarios"
PYTHON_FOLDER = _ROOT / "python"


def read_catalogue() -> tuple[Scenario, ...]:
    files = scenario_files(str(PYTHON_FOLDER))
    return tuple(_read_scenario(name, PYTHON_FOLDER / f"{stem}.py") for name, stem in files.items())


def check_names(names: list[str], catalogue: tuple[Scenario, ...]) -> None:
    known = [scenario.name for scenario in catalogue]
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known) or known
            raise LooptopError(f"There is no scenario named {name!r}. Try {' or '.join(nearest)}.")


def _read_scenario(name: str, path: Path) -> Scenario:
    texts: dict[str, str] = {}
    for statement in ast.parse(path.read_bytes()).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=constant)], value=ast.Constant(value=str(text))):
                texts[constant] = text
    return Scenario(name, texts["TITLE"], texts["WATCH"], texts.get("PARTNER"), texts.get("KEY"))
