"""Keeps the profile's signal from being noticed through Python's wake-up descriptor.

For every signal that has a handler, Python writes a byte to that descriptor, and prints a traceback if it is full.
So the signal is used only while the descriptor is the loop's own, which ignores the byte, or there is none.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from types import ModuleType
from typing import Any

from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.patches import Patches

_SEND_BUFFER = _socket.SOL_SOCKET, _socket.SO_SNDBUF

_set_wakeup_fd = _signal.set_wakeup_fd


def share_wakeup_fd(heartbeat: Heartbeat, patches: Patches, give_up: Callable[[], None]) -> None:
    """On the main thread. It raises OSError if the app has one. `give_up` is called before the app sets one."""
    sockets = {each.fileno(): each for each in heartbeat.wakeup_sockets()}
    fd = _find_and_silence(guess=next(iter(sockets), -1))
    if fd != -1 and fd not in sockets:
        raise OSError("the app has a wake-up descriptor")
    if fd != -1 and heartbeat.depends_on_wakeup_bytes():
        # Linux doubles what is asked for, so our bytes take only room that the app's own signals never had.
        size = sockets[fd].getsockopt(*_SEND_BUFFER)
        sockets[fd].setsockopt(*_SEND_BUFFER, size)
        patches.on_undo(partial(_put_back, sockets[fd], size))

    @wraps(_set_wakeup_fd)
    def set_wakeup_fd(*args: Any, **kwargs: Any) -> Any:
        give_up()
        return _set_wakeup_fd(*args, **kwargs)

    for module in sys.modules.copy().values():  # the app may have imported it by name
        if type(module) is ModuleType and vars(module).get("set_wakeup_fd") is _set_wakeup_fd:
            patches.replace(module, "set_wakeup_fd", set_wakeup_fd)


def _find_and_silence(guess: int) -> int:
    """The only way to learn the descriptor is to set another. With a right guess it never changes."""
    blocked = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        if (fd := _set_wakeup_fd(guess, warn_on_full_buffer=False)) != guess:
            _set_wakeup_fd(fd, warn_on_full_buffer=False)
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, blocked)
    return int(fd)


def _put_back(socket: Any, size: int) -> None:
    with suppress(OSError, ValueError):  # the loop has closed it
        socket.setsockopt(*_SEND_BUFFER, size // 2)
        _set_wakeup_fd(socket.fileno())
