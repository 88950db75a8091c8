"""How long a request waited in the kernel. Without this, one that arrived during a stall would seem to be quick."""

import _socket
import struct
import sys
from typing import Any

_TCP_INFO = getattr(_socket, "TCP_INFO", None) if sys.platform == "linux" else None
_LAST_DATA_RECEIVED = struct.Struct("52xI")  # tcpi_last_data_recv, in milliseconds


def waited_ms(connection: Any) -> int | None:
    """None where the system cannot tell. It raises OSError for a socket that is not TCP's."""
    if connection is None or _TCP_INFO is None:
        return None
    info = connection.getsockopt(_socket.IPPROTO_TCP, _TCP_INFO, _LAST_DATA_RECEIVED.size)
    return int(_LAST_DATA_RECEIVED.unpack(info)[0])
