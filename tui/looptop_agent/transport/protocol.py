"""The agent's side of the wire format. Times are milliseconds on the monotonic clock."""

import json
from typing import Any, NamedTuple

from looptop_agent.unpatched import time

VERSION = 1
HEARTBEAT_MS = 10
BATCH_MS = 100
DEFAULT_THRESHOLD_MS = 50.0
MAX_TEXT = 500

Message = dict[str, Any]

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

monotonic = time.monotonic


class Clocks(NamedTuple):
    """A loop's clocks at one moment. It is replaced whole, so another thread never reads half of one."""

    at: float
    cpu_s: float
    process_cpu_s: float
    gc_ms: float
    idle_ns: float | None = None


def now() -> float:
    return monotonic() * 1000


def encode(message: Message) -> bytes:
    return (_to_json(message) + "\n").encode("utf-8", "replace")
