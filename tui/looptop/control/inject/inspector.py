"""One visit to a Node.js process's inspector: python -m … PID PORT AGENT_FOLDER. It fails with a sentence."""

import ctypes
import http.client
import json
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from looptop.processes import linux
from looptop.processes.node_signals import has_own_sigusr1_handler

_POLL_S = 0.01
_SLOW_POLL_S = 0.1
_HELD_UP_S = 0.3
_IDLE_LOOKS = 150  # a Node that was idle this often, and still has no inspector, is not going to open one
_CLONE_NEWNET = 0x40000000
_RUN_INSTEAD = "Start it with looptop run."
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_START = "require('module').createRequire({0})({0}).startOnDemand()"
# A signal that finds the loop stuck opens the inspector a second time, at the loop's next turn.
_CLOSE = """(({ setImmediate }, close) => {
  setImmediate(() => { close(); setImmediate(close); });
  close();
})(require("timers"), () => process._debugEnd())"""


class RefusedError(Exception):
    pass


def visit(pid: int, port: int, agent_folder: str) -> None:
    handle = os.pidfd_open(pid)  # so that the signal cannot reach a later process with the same PID
    _enter_network_of(pid)
    before = {each for each in linux.tcp_listeners(pid) if each.is_its_own}
    if opened_by_app := _find_inspector({each for each in before if port in (0, each.port)}):
        listener, path = opened_by_app
    elif any(each.port == port for each in before):
        raise RefusedError(f"the app itself uses its inspector's port, {port}. Start Node with --inspect-port=0.")
    elif has_own_sigusr1_handler(pid):
        raise RefusedError(f"it has a SIGUSR1 handler of its own, so its inspector cannot be opened. {_RUN_INSTEAD}")
    else:
        signal.pidfd_send_signal(handle, signal.SIGUSR1)
        listener, path = _wait_for_inspector(pid, before)
    with connect(f"ws://localhost{path}", sock=_dial(listener), open_timeout=None, ping_interval=None) as session:
        try:
            problem = _evaluate(session, _START.format(json.dumps(os.path.join(agent_folder, "index.js"))))
        finally:
            if not opened_by_app:
                with suppress(WebSocketException):  # closing it hangs up on us
                    _evaluate(session, _CLOSE)
    if problem:
        raise RefusedError(f"the agent did not start in it ({problem}). {_RUN_INSTEAD}")


def _enter_network_of(pid: int) -> None:
    namespace = f"/proc/{pid}/ns/net"
    if not os.path.samefile(namespace, "/proc/self/ns/net"):
        with open(namespace, "rb") as file:
            if ctypes.CDLL(None).setns(file.fileno(), _CLONE_NEWNET) != 0:
                raise RefusedError("it has a network of its own, which takes CAP_SYS_ADMIN to enter. Use sudo.")


def _wait_for_inspector(pid: int, before: set[linux.Listener]) -> tuple[linux.Listener, str]:
    """For as long as it takes: in a native call, Node opens it only when the call returns."""
    idle_looks, held_up_at = 0, time.monotonic() + _HELD_UP_S
    while idle_looks < _IDLE_LOOKS and linux.descriptors(pid):
        if found := _find_inspector({each for each in linux.tcp_listeners(pid) if each.is_its_own} - before):
            return found
        # execSync waits in an epoll too, for its child.
        idle_looks += linux.waits_for_events(pid, pid) and not linux.has_children(pid)
        if not idle_looks and time.monotonic() >= held_up_at:
            held_up_at = float("inf")
            with suppress(OSError):  # looptop may have gone
                os.write(1, b"held up\n")
        time.sleep(_POLL_S if held_up_at < float("inf") else _SLOW_POLL_S)
    raise RefusedError(f"its inspector did not open on SIGUSR1. {_RUN_INSTEAD}")


def _find_inspector(listeners: set[linux.Listener]) -> tuple[linux.Listener, str] | None:
    """It is only ever given ports that the process itself listens on."""
    for listener in listeners:
        with suppress(OSError, ValueError, LookupError, TypeError, http.client.HTTPException):
            request = http.client.HTTPConnection("localhost")
            with _dial(listener) as request.sock:
                request.sock.settimeout(2)
                request.request("GET", "/json/list")
                return listener, urlsplit(json.load(request.getresponse())[0]["webSocketDebuggerUrl"]).path
    return None


def _dial(listener: linux.Listener) -> socket.socket:
    return socket.create_connection((_LOOPBACK.get(listener.host, listener.host), listener.port))


def _evaluate(session: ClientConnection, expression: str) -> str | None:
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


if __name__ == "__main__":
    try:
        visit(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    except RefusedError as refusal:
        sys.exit(str(refusal))
    except (OSError, WebSocketException) as error:
        sys.exit(f"talking to its inspector failed ({error}). {_RUN_INSTEAD}")
