"""The environment that puts the agents into a command and all its children."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import looptop_agent
from looptop_agent.folder import socket_folder
from looptop_agent.settings import AgentSettings

_PYTHON_BOOT = Path(looptop_agent.__file__).with_name("boot")
_NODE_BOOT = Path(looptop_agent.__file__).with_name("node") / "boot.js"
_NODE_PERMISSION_FLAG = re.compile(r"(^|\s)--(experimental-)?permission(\s|$)")


def with_agent(settings: AgentSettings, command: Sequence[str] = ()) -> dict[str, str]:
    environment = os.environ | settings.to_environment()
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_PYTHON_BOOT), os.environ.get("PYTHONPATH")]))
    if not uses_node_permissions(command):
        # First, so that the user's own preloads find the wrappers in place.
        quoted = re.sub(r'(["\\])', r"\\\1", str(_NODE_BOOT))
        environment["NODE_OPTIONS"] = f'--require "{quoted}" {os.environ.get("NODE_OPTIONS", "")}'.rstrip()
    if environment.get("LOOPTOP_DIR"):
        environment["LOOPTOP_DIR"] = socket_folder()  # absolute, since the command may change folder
    return environment


def uses_node_permissions(command: Sequence[str]) -> bool:
    """Such a Node would refuse to start, because it may not read the agent."""
    return _NODE_PERMISSION_FLAG.search(" ".join([*command, os.environ.get("NODE_OPTIONS", "")])) is not None
