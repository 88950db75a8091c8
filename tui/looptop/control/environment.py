"""The environment that puts the agent into a command and all its children."""

import os
from pathlib import Path

import looptop_agent
from looptop_agent.folder import socket_folder
from looptop_agent.settings import Settings

_BOOT = Path(looptop_agent.__file__).with_name("boot")


def with_agent(settings: Settings) -> dict[str, str]:
    environment = os.environ | settings.to_environment()
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_BOOT), os.environ.get("PYTHONPATH")]))
    if environment.get("LOOPTOP_DIR"):
        environment["LOOPTOP_DIR"] = socket_folder()  # absolute, since the command may change folder
    return environment
