"""What the demo needs to know of each runtime: where its scenarios are, how to read them, and how to serve."""

import ast
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from looptop.errors import LooptopError

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout at its top.
_ROOT = _PACKAGE / "scenarios" if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parents[1] / "scenarios"
_OLDEST_NODE = 20
_JS_TEXT = re.compile(r'^const (\w+) =\s+("(?:[^"\\\n]|\\.)*")', re.MULTILINE)


class Runtime(NamedTuple):
    folder: Path
    suffix: str
    read_texts: Callable[[Path], dict[str, str]]  # a scenario's constants, without running it
    server: Callable[[], list[str]]  # the command, to be followed by a listening socket's descriptor


def _python_texts(path: Path) -> dict[str, str]:
    texts: dict[str, str] = {}
    for statement in ast.parse(path.read_bytes()).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=constant)], value=ast.Constant(value=str(text))):
                texts[constant] = text
    return texts


def _node_texts(path: Path) -> dict[str, str]:
    return {constant: json.loads(literal) for constant, literal in _JS_TEXT.findall(path.read_text("utf-8-sig"))}


def _python_server(loop: str) -> list[str]:
    return [sys.executable, "-P", str(_ROOT / "python/_server.py"), loop]


def _node_server() -> list[str]:
    next_step = f"Install Node.js {_OLDEST_NODE} or later, or use --runtime asyncio."
    node = shutil.which("node")
    if node is None:
        raise LooptopError(f"Cannot start the Node.js demo: there is no node on your PATH. {next_step}")
    version = subprocess.run([node, "--version"], capture_output=True, text=True, check=False).stdout
    if (major := re.match(r"v(\d+)", version)) and int(major[1]) < _OLDEST_NODE:
        raise LooptopError(f"Cannot start the Node.js demo: {node} is Node.js {major[1]}. {next_step}")
    return [node, str(_ROOT / "node/_server.js")]


RUNTIMES = {
    "asyncio": Runtime(_ROOT / "python", ".py", _python_texts, partial(_python_server, "asyncio")),
    "uvloop": Runtime(_ROOT / "python", ".py", _python_texts, partial(_python_server, "uvloop")),
    "node": Runtime(_ROOT / "node", ".js", _node_texts, _node_server),
}
