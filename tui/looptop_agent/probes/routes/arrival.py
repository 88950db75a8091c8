"""How long a request waited in the kernel. From inside, one that arrived during a stall looks instant."""

import _socket
import struct
import sys
from typing import Any

from looptop_agent.app_errors import raise_if_from_app

_TCP_INFO = getattr(_socket, "TCP_INFO", None) if sys.platform == "linux" else None
_LAST_DATA_RECEIVED = struct.Struct("52xI")  # tcpi_last_data_recv, in milliseconds


def waited_ms(connection: Any) -> int | None:
    """None where the system cannot tell, as for a Unix socket."""
    if connection is None or _TCP_INFO is None:
        return None
    try:
        info = connection.getsockopt(_socket.IPPROTO_TCP, _TCP_INFO, _LAST_DATA_RECEIVED.size)
        return int(_LAST_DATA_RECEIVED.unpack(info)[0])
    except Exception as error:
        raise_if_from_app(error)
        return None
