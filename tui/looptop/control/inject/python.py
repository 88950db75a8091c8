"""Makes a running Python load the agent: with sys.remote_exec from 3.14, and with gdb otherwise."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from looptop.control.agent_files import agents_for
from looptop.errors import LooptopError
from looptop.processes import linux
from looptop.processes.discovery import debugged_by, denied
from looptop.processes.files import only_root_can_change
from looptop.processes.tree import is_running

_PAGE = 4096
# In a thread that gdb has stopped: epoll_wait or one of its kin was just interrupted.
_IN_EPOLL = {
    "x86_64": "$rax == -4 && ($orig_rax == 232 || $orig_rax == 281 || $orig_rax == 441)",
    "aarch64": "$x0 == -4 && ($x8 == 22 || $x8 == 441)",
}
_GDB_SETTINGS = ("auto-load off", "debuginfod enabled off", "auto-solib-add off", "print thread-events off")
# A thread that waits in epoll holds no lock, so it can take the GIL at once. Anywhere else, a pending call is
# queued, which the main thread runs at its next bytecode.
_GDB_SCRIPT = """\
set confirm off
set language c
handle all nostop noprint pass
handle SIGINT nostop noprint pass
attach {pid}
sharedlibrary libc[.-]
sharedlibrary musl
sharedlibrary libpython
set $waiting = 0
define note_if_waiting
  if {in_epoll}
    set $waiting = $_thread
  end
end
thread apply all -q -s note_if_waiting
if $waiting
  thread $waiting
end
set $code = ((long (*)(long, long, int, int, int, long)) mmap)(0, {page}, 3, 0x22, -1, 0)
restore {code_file} binary $code
if $waiting
  set $gil = ((int (*)()) PyGILState_Ensure)()
  call ((int (*)(long)) PyRun_SimpleString)($code)
  call ((void (*)(int)) PyGILState_Release)($gil)
else
  call ((int (*)(long, long)) Py_AddPendingCall)((long) &PyRun_SimpleString, $code)
end
detach
echo looptop: done\\n
"""


def _script_for(process: psutil.Process) -> str:
    return str(agents_for(process).with_name("inject.py"))


def by_remote_exec(process: psutil.Process) -> bool:
    """Only the target's own interpreter can do it, so that is run as the target's own user."""
    if linux.root_of(process.pid) != Path("/"):
        return False  # its interpreter would not find its library from here
    user, group = process.uids().effective, process.gids().effective
    if user == 0 and not _is_roots_own(process):
        return False
    becoming: dict[str, Any] = {} if user == os.geteuid() else {"user": user, "group": group, "extra_groups": []}
    code = "import sys; sys.remote_exec(int(sys.argv[1]), sys.argv[2])"
    command = [process.exe(), "-I", "-S", "-c", code, str(process.pid), _script_for(process)]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=10, **becoming)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def _is_roots_own(process: psutil.Process) -> bool:
    """Whoever can replace the interpreter, or what it loads, would have their code run as root."""
    program = Path(process.exe())
    libraries = re.findall(r"/.*/libpython.*", Path(f"/proc/{process.pid}/maps").read_text(errors="surrogateescape"))
    start_up = program.parent.parent.glob("lib*/python3*/encodings/__init__.py")
    return all(only_root_can_change(str(path)) for path in {program, *libraries, *start_up})


class Gdb:
    """One visit by gdb. It is never killed: in the middle of a call, that would crash the process."""

    def __init__(self, process: psutil.Process, locks: Sequence[int]) -> None:
        gdb = shutil.which("gdb")
        if gdb is None:
            raise LooptopError(
                f"Cannot attach to {process.pid}: sys.remote_exec did not work, and gdb is missing. Install gdb."
            )
        self._process = process
        path = ascii(_script_for(process))
        # It must not raise, or the app would see the error, and it leaves no name behind in __main__.
        run = f"with open({path}, 'rb') as file: exec(compile(file.read(), {path}, 'exec'), {{}})"
        body = f"try:\n {run}\nexcept Exception: pass"
        # Files with no name, so that nothing is left and gdb can go on if looptop is killed.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with tempfile.TemporaryFile() as code, tempfile.TemporaryFile() as script:
            code.write(f"exec({body!a}, {{}})\0".encode())
            details = {"pid": process.pid, "page": _PAGE, "in_epoll": _IN_EPOLL.get(platform.machine(), "0")}
            script.write(_GDB_SCRIPT.format(code_file=f"/dev/fd/{code.fileno()}", **details).encode())
            code.flush()
            script.flush()
            settings = [word for setting in _GDB_SETTINGS for word in ("-iex", f"set {setting}")]
            self._gdb = subprocess.Popen(
                [gdb, "-nx", "-batch", "--readnever", *settings, "-x", f"/dev/fd/{script.fileno()}"],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=(code.fileno(), script.fileno(), *locks),
                start_new_session=True,
            )

    def is_done(self) -> bool:
        if self._gdb.poll() is None:
            return False
        with self._log:
            self._log.seek(0)
            said = re.sub(r"(?m)^\[.*\]$", "", self._log.read().decode(errors="replace")).strip()
        if "looptop: done" in said or not is_running(self._process):
            return True
        if tracer := re.search(r"already traced by process (\d+)", said):
            what, next_step = debugged_by(tracer[1])
        elif "Operation not permitted" in said:
            what, next_step = denied(self._process)
        else:
            what, next_step = f"gdb failed ({said.rpartition(chr(10))[2].rstrip('.')})", "Start it with looptop run."
        raise LooptopError(f"Cannot attach to {self._process.pid}: {what}. {next_step}")
