"""A program in a real pseudo-terminal, and what a terminal would show of it."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress

import psutil
import pyte


class Terminal:
    def __init__(self, command, columns=120, rows=40, **options):
        self._master, self._slave = os.openpty()
        self.screen = pyte.Screen(columns, rows)
        self.resize(columns, rows)
        self.raw = b""
        self.first_modes = self.modes
        self._stream = pyte.ByteStream(self.screen)
        environment = {
            name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")
        }
        environment |= {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | options.pop("env", {})
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._slave)
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            start_new_session=True,
            preexec_fn=_own_terminal,
            **streams | options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.Error):
            for child in (
                psutil.Process(self.process.pid).children(recursive=True) if self.process.poll() is None else ()
            ):
                child.kill()
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self._slave)

    @property
    def modes(self):
        return termios.tcgetattr(self._slave)

    @property
    def text(self):
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)) for row in self._rows())

    def _rows(self):
        return (self.screen.buffer[y] for y in range(self.screen.lines))

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._master, keys.encode())

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def read(self, timeout=0.02):
        """Gives the time at which something arrived, or None."""
        if not select.select([self._master], [], [], timeout)[0]:
            return None
        arrived, data = time.monotonic(), os.read(self._master, 1 << 20)
        self.raw += data
        self._stream.feed(data)
        return arrived

    def watch_for(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.read()

    def expect(self, text, timeout=30, present=True):
        """Wait until the screen has this text. Gives the time at which it arrived."""
        deadline, arrived = time.monotonic() + timeout, None
        while (text in self.text) != present:
            assert time.monotonic() < deadline, f"waited in vain for {text!r} on:\n{self.text}"
            arrived = self.read()
        return arrived or time.monotonic()

    def wait_for_exit(self):
        deadline = time.monotonic() + 40
        while self.read() or self.process.poll() is None:
            assert time.monotonic() < deadline, f"it did not exit:\n{self.text}"
        return self.process.returncode


def _own_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
