"""Starts the programs of servers/: bare, with looptop's agent and a reader, or with another tool."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from looptop.control.environment import with_agent
from looptop_agent.settings import AgentSettings
from tests.support.processes import wait_until

SERVERS = Path(__file__).with_name("servers")
COMMANDS = {
    "python": [sys.executable, SERVERS / "server.py"],
    "node": [os.environ.get("NODE", "node"), SERVERS / "server.js"],
}
BARE, WATCHED, FULL, OFF = "no agent", "looptop", "looptop --detail full", "looptop --detail off"
LEVELS = {WATCHED: "auto", FULL: "full", OFF: "off"}


class Server(NamedTuple):
    pid: int
    port: int


@contextmanager
def serving(language, app, tool):
    command = [*COMMANDS[language], app, *([] if tool in (BARE, *LEVELS) else [tool])]
    environment = with_agent(AgentSettings()) if tool in LEVELS else os.environ
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            server = Server(*map(int, process.stdout.readline().split()))
            if tool in LEVELS:
                follow(process.pid, LEVELS[tool])
            yield server
        finally:
            process.kill()


def follow(pid, level):
    """Reads its agent as looptop would."""
    reader = socket.socket(socket.AF_UNIX)
    wait_until(lambda: reader.connect_ex(f"{os.environ['LOOPTOP_DIR']}/{pid}.sock") == 0)
    reader.sendall(json.dumps({"type": "detail", "level": level, "doze": True}).encode() + b"\n")

    def read_to_end():
        with reader, suppress(ConnectionError):
            while reader.recv(65536):
                pass

    threading.Thread(target=read_to_end, daemon=True).start()
