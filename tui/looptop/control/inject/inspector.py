"""One visit to a Node.js process's inspector: python -m … PID AGENT_FOLDER [force]. It fails with a sentence."""

import ctypes
import json
import os
import signal
import sys
import time
from contextlib import suppress

import psutil
from websockets.exceptions import WebSocketException

from looptop.control.inject.inspector_client import Inspector, ask_to_close, evaluate, find_inspector, own_listeners
from looptop.control.inject.inspector_guard import InspectorGuard
from looptop.control.inject.node import LEFT_OPEN
from looptop.processes import linux, node_options
from looptop.processes.node_signals import catches_sigusr1, has_own_sigusr1_handler

_POLL_S = 0.01
_SLOW_POLL_S = 0.1
_HELD_UP_S = 0.3
_IDLE_LOOKS = 150  # a Node that was idle this often, and still has no inspector, is not going to open one
_ONLINE_S = 3  # a new worker is signalled only once it is online
_CLONE_NEWNET = 0x40000000
_RUN_INSTEAD = "Start it with looptop run."
_START = "require('module').createRequire({0})({0}).startOnDemand()"


class RefusedError(Exception):
    pass


class LeftOpenError(Exception):
    pass


def visit(pid: int, agent_folder: str, force: bool) -> None:
    process = psutil.Process(pid)
    port = node_options.inspector_port(options := node_options.options_of(process))
    _enter_network_of(pid)
    own_guard = InspectorGuard(pid)
    possible = {each for each in own_guard.before if port in (0, each.port)}
    # If the inspector may be on any port, finding an open one means sending a request to each of the app's own servers.
    # So that is tried last.
    asks_last = port == 0 and not node_options.opens_inspector(options)
    if not asks_last and (opened_by_app := find_inspector(possible)):
        _start_agent(opened_by_app, agent_folder, then_close=False)
        return
    if any(each.port == port for each in own_guard.before):
        raise RefusedError(f"the app itself uses its inspector's port, {port}. Start Node with --inspect-port=0.")
    _check_signal_is_safe(process, "it", force)
    # As its inspector opens, a cluster's primary sends the signal on to all its workers.
    guards = []
    for worker in _cluster_workers(process):
        with suppress(psutil.NoSuchProcess):
            _check_signal_is_safe(worker, f"it would pass SIGUSR1 on to its worker {worker.pid}, which", force)
            guards.append(InspectorGuard(worker.pid, linux.start_time(worker.pid) + _ONLINE_S))
    process.send_signal(signal.SIGUSR1)  # psutil checks that the PID has not gone to another process
    try:
        for guard in guards:
            guard.start()
        opened = _wait_for_inspector(pid, own_guard.before)
        if not (inspector := opened or (find_inspector(possible) if asks_last else None)):
            raise RefusedError(f"its inspector did not open on SIGUSR1. {_RUN_INSTEAD}")
        _start_agent(inspector, agent_folder, then_close=opened is not None)
    finally:
        own_guard.start()
        _finish(own_guard, guards)


def _check_signal_is_safe(process: psutil.Process, subject: str, force: bool) -> None:
    if node_options.hides_inspector_address(node_options.options_of(process)):
        raise RefusedError(f"{subject} hides its inspector with --inspect-publish-uid. {_RUN_INSTEAD}")
    if not catches_sigusr1(process.pid):
        raise RefusedError(f"{subject} does not catch SIGUSR1, and would be killed. {_RUN_INSTEAD}")
    has_handler = has_own_sigusr1_handler(process.pid)
    if has_handler:
        raise RefusedError(f"{subject} has a SIGUSR1 handler of its own, so it was not signalled. {_RUN_INSTEAD}")
    if has_handler is None and not force:
        raise RefusedError(
            f"{subject} may have a SIGUSR1 handler of its own, and looptop cannot read its memory to tell. "
            f"{linux.PTRACE_REMEDY}; or add --force if you know that it has none."
        )


def _cluster_workers(process: psutil.Process) -> list[psutil.Process]:
    workers = []
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            try:
                is_worker = "NODE_UNIQUE_ID" in child.environ()
            except psutil.AccessDenied:
                raise RefusedError(f"it may signal its child {child.pid}, another user's. Use sudo.") from None
            if is_worker and child.status() != psutil.STATUS_ZOMBIE:
                workers.append(child)
    return workers


def _start_agent(inspector: Inspector, agent_folder: str, then_close: bool) -> None:
    if inspector.path is None:
        raise RefusedError(f"it hides its inspector with --inspect-publish-uid. {_RUN_INSTEAD}")
    with inspector.connect() as session:
        try:
            problem = evaluate(session, _START.format(json.dumps(os.path.join(agent_folder, "index.js"))))
        finally:
            if then_close:
                ask_to_close(session)
    if problem:
        raise RefusedError(f"the agent did not start in it ({problem}). {_RUN_INSTEAD}")


def _finish(own_guard: InspectorGuard, of_workers: list[InspectorGuard]) -> None:
    own_guard.let_end()
    own_guard.finish()  # until then, the workers may be signalled again
    for guard in of_workers:
        guard.let_end()
    if left_open := [where for guard in (own_guard, *of_workers) if (where := guard.finish())]:
        raise LeftOpenError(
            f"WARNING: looptop opened an inspector, and COULD NOT CLOSE IT: {'; '.join(left_open)}. "
            "Whoever connects to it can run code in the app. Restart the process to close it."
        )


def _enter_network_of(pid: int) -> None:
    namespace = f"/proc/{pid}/ns/net"
    if not os.path.samefile(namespace, "/proc/self/ns/net"):
        with open(namespace, "rb") as file:
            if ctypes.CDLL(None).setns(file.fileno(), _CLONE_NEWNET) != 0:
                raise RefusedError(
                    "it has a network of its own, which takes CAP_SYS_ADMIN to enter. "
                    "Use sudo, or give docker run --network container:NAME."
                )


def _wait_for_inspector(pid: int, before: set[linux.Listener]) -> Inspector | None:
    """There is no time limit, since a Node that is in a native call opens it only when that call returns."""
    idle_looks, held_up_at = 0, time.monotonic() + _HELD_UP_S
    while idle_looks < _IDLE_LOOKS and linux.descriptors(pid):
        if found := find_inspector(own_listeners(pid) - before):
            return found
        # execSync waits in an epoll too, for its child.
        is_own_loop = not linux.has_children(pid) or not linux.has_unread_wake_up(pid)
        idle_looks += linux.waits_for_events(pid, pid) and is_own_loop
        if not idle_looks and time.monotonic() >= held_up_at:
            held_up_at = float("inf")
            with suppress(OSError):  # looptop may have gone
                os.write(1, b"held up\n")
        time.sleep(_POLL_S if held_up_at < float("inf") else _SLOW_POLL_S)
    return None


if __name__ == "__main__":
    # A service manager that stops looptop signals this process too, which must still close what it opened.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    try:
        visit(int(sys.argv[1]), sys.argv[2], "force" in sys.argv[3:])
    except LeftOpenError as warning:
        print(warning, file=sys.stderr)
        sys.exit(LEFT_OPEN)
    except RefusedError as refusal:
        sys.exit(str(refusal))
    except (OSError, WebSocketException, psutil.Error) as error:
        sys.exit(f"talking to its inspector failed ({error}). {_RUN_INSTEAD}")
