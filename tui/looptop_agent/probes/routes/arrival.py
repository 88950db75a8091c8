"""How long a request waited in the kernel. From inside, one that arrived during a stall looks instant."""

import socket
import struct
import sys
from typing import Any

_TCP_INFO = getattr(socket, "TCP_INFO", None) if sys.platform == "linux" else None
_LAST_DATA_RECEIVED = struct.Struct("52xI")  # tcpi_last_data_recv, in milliseconds


def waited_ms(connection: Any) -> int | None:
    """None where the system cannot tell, as for a Unix socket."""
    if connection is None or _TCP_INFO is None:
        return None
    try:
        info = connection.getsockopt(socket.IPPROTO_TCP, _TCP_INFO, _LAST_DATA_RECEIVED.size)
        return int(_LAST_DATA_RECEIVED.unpack(info)[0])
    except Exception:
        return None
