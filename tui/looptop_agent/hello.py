"""The first message to each reader."""

import os
import sys

from looptop_agent.paths import AGENT, STANDARD_LIBRARY
from looptop_agent.probes.detail import FEATURES
from looptop_agent.process_name import process_name
from looptop_agent.transport.protocol import HEARTBEAT_MS, VERSION, Message, now


def hello(agent_thread: int | None, scenarios: list[str], folder: str, traces_sync_io: bool) -> Message:
    return {
        "type": "hello",
        "protocol": VERSION,
        "pid": os.getpid(),
        "at": round(now(), 2),
        "language": "python",
        "version": sys.version.split()[0],
        "interval": HEARTBEAT_MS,
        "agent_thread": agent_thread,
        "agent_root": os.path.dirname(AGENT),
        "runtime_root": os.path.dirname(STANDARD_LIBRARY),
        "scenarios": scenarios,
        "features": list(FEATURES),
        "name": process_name(),
        "folder": folder,
        "traces_sync_io": traces_sync_io,
    }
