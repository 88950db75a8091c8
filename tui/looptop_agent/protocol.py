"""The agent's side of the wire format. Times are milliseconds on the monotonic clock."""

import json
import time
from collections.abc import Callable
from typing import Any

VERSION = 1
HEARTBEAT_MS = 10
BATCH_MS = 100
DEFAULT_THRESHOLD_MS = 50.0
MAX_TEXT = 500

Message = dict[str, Any]

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def now(_monotonic: Callable[[], float] = time.monotonic) -> float:
    # As a default argument, the real clock is out of reach of libraries that freeze time.
    return _monotonic() * 1000


def encode(message: Message) -> bytes:
    return (_to_json(message) + "\n").encode("utf-8", "replace")
