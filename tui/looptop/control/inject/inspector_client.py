"""Finds, uses and closes a Node.js inspector. It only ever dials ports that the process itself listens on."""

import http.client
import json
import socket
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from looptop.processes import linux

_ANSWER_S = 2
_HIDDEN = 10, 404, "OK"  # under --inspect-publish-uid=stderr, it answers everything with HTTP/1.0 404 OK
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
# A signal that finds the loop stuck opens the inspector a second time, at the loop's next turn.
_CLOSE = """(({ setImmediate }, close) => {
  setImmediate(() => { close(); setImmediate(close); });
  close();
})(require("timers"), () => process._debugEnd())"""


class Inspector(NamedTuple):
    listener: linux.Listener
    path: str | None  # None if Node does not tell it

    def connect(self) -> ClientConnection:
        """It waits for as long as the process is in a native call."""
        return connect(f"ws://localhost{self.path}", sock=_dial(self.listener), open_timeout=None, ping_interval=None)


def own_listeners(pid: int) -> set[linux.Listener]:
    return {each for each in linux.tcp_listeners(pid) if each.is_its_own}


def find_inspector(listeners: set[linux.Listener]) -> Inspector | None:
    for listener in listeners:
        with suppress(OSError, ValueError, LookupError, TypeError, http.client.HTTPException):
            request = http.client.HTTPConnection("localhost")
            with _dial(listener) as request.sock:
                request.sock.settimeout(_ANSWER_S)
                request.request("GET", "/json/list")
                answer = request.getresponse()
                if (answer.version, answer.status, answer.reason) == _HIDDEN:
                    return Inspector(listener, None)
                return Inspector(listener, urlsplit(json.load(answer)[0]["webSocketDebuggerUrl"]).path)
    return None


def evaluate(session: ClientConnection, expression: str) -> str | None:
    """Gives the first line of the error, if there was one."""
    parameters = {"expression": expression, "includeCommandLineAPI": True, "silent": True}
    session.send(json.dumps({"id": 1, "method": "Runtime.evaluate", "params": parameters}))
    reply: dict[str, Any] = {}
    while "id" not in reply:
        reply = json.loads(session.recv())
    if "error" in reply or "exceptionDetails" in reply["result"]:
        said = reply.get("error", {}).get("message") or reply["result"]["result"].get("description", "an error")
        return str(said).partition("\n")[0]
    return None


def ask_to_close(session: ClientConnection) -> None:
    with suppress(WebSocketException, OSError):  # closing it hangs up on us
        evaluate(session, _CLOSE)


def _dial(listener: linux.Listener) -> socket.socket:
    return socket.create_connection((_LOOPBACK.get(listener.host, listener.host), listener.port))
