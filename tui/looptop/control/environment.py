"""The environment that puts the agents into a command and all its children."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import looptop_agent
from looptop.monitor import Monitor
from looptop_agent.settings import AgentSettings
from looptop_agent.transport.folder import socket_folder

_PYTHON_BOOT = Path(looptop_agent.__file__).with_name("boot")
_NODE_BOOT = Path(looptop_agent.__file__).with_name("node") / "boot.js"
_NODE_PERMISSION_FLAG = re.compile(r"(^|\s)--(experimental-)?permission(\s|$)")


def agent_settings(monitor: Monitor) -> AgentSettings:
    """For agents that are to dial this monitor."""
    wanted = monitor.settings
    dialling = AgentSettings(str(monitor.listen()), os.getpid(), wanted.threshold_ms)
    return dialling._replace(detail=wanted.detail, stuck_ms=wanted.stuck_ms)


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
