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
from tests.support.processes import ROOT, wait_until

SERVERS = Path(__file__).with_name("servers")
COMMANDS = {"python": [sys.executable, SERVERS / "server.py"], "node": ["node", SERVERS / "server.js"]}
PEERS = ROOT / ".ci/tools/peers"
BARE, WATCHED, FULL, OFF = "no agent", "looptop", "looptop --detail full", "looptop --detail off"
LEVELS = {WATCHED: "auto", FULL: "full", OFF: "off"}


class Server(NamedTuple):
    pid: int
    port: int


def install_peers():
    """Outside the project's environment, since nothing else needs them."""
    if not (PEERS / "aiocop").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", PEERS]
        subprocess.run([*pip, "aiocop==1.2.1", "pyleak==0.2.0", "exceptiongroup", "sniffio"], check=True)
    if not (PEERS / "node_modules/blocked-at").exists():
        npm = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", PEERS]
        subprocess.run([*npm, "blocked-at@1.2.0"], check=True)


@contextmanager
def serving(language, app, tool, core=None):
    command = [*COMMANDS[language], app, *([] if tool in (BARE, *LEVELS) else [tool])]
    if core is not None:
        command = ["taskset", "--cpu-list", str(core), *command]
    peers = {"PYTHONPATH": str(PEERS), "NODE_PATH": str(PEERS / "node_modules")}
    environment = with_agent(AgentSettings()) if tool in LEVELS else os.environ | peers
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            port = int(process.stdout.readline())
            if tool in LEVELS:
                follow(process.pid, LEVELS[tool])
            yield Server(process.pid, port)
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
