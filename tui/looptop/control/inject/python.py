"""Makes a running Python load the agent: with sys.remote_exec from 3.14, and with gdb otherwise."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import psutil

from looptop.control.agent_files import agents_for
from looptop.errors import LooptopError
from looptop.processes import linux
from looptop.processes.discovery import debugged_by, denied
from looptop.processes.files import only_root_can_change
from looptop.processes.symbols import find_functions
from looptop.processes.system_calls import memfd_create
from looptop.processes.tree import is_running

_PAGE = 4096
_FUNCTIONS = ("mmap", "PyGILState_Ensure", "PyGILState_Release", "PyRun_SimpleString", "Py_AddPendingCall")
_GDB_SETTINGS = ("auto-load off", "debuginfod enabled off", "auto-solib-add off", "print thread-events off")
_OLD_GDB = "extended state status"


class _Processor(NamedTuple):
    """In gdb's own language."""

    in_epoll: str = "0"  # true in a stopped thread whose epoll_wait, or one of its kin, was just interrupted
    sysroot: str = "/proc/{pid}/root"  # where gdb looks for the program, whose entry point it may need to make a call
    try_registers: str = ""
    interrupt_lock_wait: str = ""


_PROCESSORS = {
    "x86_64": _Processor(
        in_epoll="$rax == -4 && ($orig_rax == 232 || $orig_rax == 281 || $orig_rax == 441)",
        sysroot="/dev/null",  # it needs no file, and reading none keeps the pause short
        # Before version 14, gdb cannot write the vector registers of a processor that has AMX. It would find that out
        # only after a call, and leave the thread with the wrong registers and perhaps the GIL. So one is changed and
        # changed back first: if that fails, the script ends there, and nothing has been done to the process.
        try_registers="set $xmm15.v2_int64[0] ^= 1\nset $xmm15.v2_int64[0] ^= 1",
        # The kernel would go back into the futex call. If that fails with EINTR, Python runs its pending calls first.
        interrupt_lock_wait="if $orig_rax == 202 && $rax == -512\nset $rax = -4\nend",
    ),
    "aarch64": _Processor(in_epoll="$x0 == -4 && ($x8 == 22 || $x8 == 441)"),
}
# A thread that waits in epoll holds no lock, so it can take the GIL at once. Anywhere else, a pending call is
# queued, which the main thread runs at its next bytecode.
_GDB_SCRIPT = """\
set confirm off
set language c
set sysroot {sysroot}
handle all nostop noprint pass
handle SIGINT nostop noprint pass
attach {pid}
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
{try_registers}
set $code = ((long (*)(long, long, int, int, int, long)) {mmap})(0, {page}, 3, 0x22, -1, 0)
restore {code_file} binary $code
if $waiting
  set $gil = ((int (*)()) {PyGILState_Ensure})()
  call ((int (*)(long)) {PyRun_SimpleString})($code)
  call ((void (*)(int)) {PyGILState_Release})($gil)
else
  call ((int (*)(long, long)) {Py_AddPendingCall})({PyRun_SimpleString}, $code)
  {interrupt_lock_wait}
end
detach
echo looptop: done\\n
"""


def _gdb_script(pid: int, code_file: str, main_has_finished: bool) -> str:
    addresses = find_functions(pid, _FUNCTIONS)
    if missing := [name for name in _FUNCTIONS if name not in addresses]:
        raise LooptopError(f"Cannot attach to {pid}: it does not export {missing[0]}. Start it with looptop run.")
    processor = _PROCESSORS.get(platform.machine(), _Processor())
    # An app's own wait is never interrupted: a C extension that it is in may not expect that.
    interrupt = processor.interrupt_lock_wait if main_has_finished else ""
    processor = processor._replace(sysroot=processor.sysroot.format(pid=pid), interrupt_lock_wait=interrupt)
    return _GDB_SCRIPT.format(pid=pid, page=_PAGE, code_file=code_file, **addresses, **processor._asdict())


def _nameless_file() -> BinaryIO:
    """A file in memory. It leaves nothing behind, needs no writable folder, and stays open if looptop is killed."""
    return open(memfd_create("looptop"), "w+b")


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
    """Whether only root can change the interpreter and what it loads. If not, another user's code could run as root."""
    program = Path(process.exe())
    libraries = re.findall(r"/.*/libpython.*", Path(f"/proc/{process.pid}/maps").read_text(errors="surrogateescape"))
    start_up = program.parent.parent.glob("lib*/python3*/encodings/__init__.py")
    return all(only_root_can_change(str(path)) for path in {program, *libraries, *start_up})


class Gdb:
    """One visit by gdb. It is never killed: in the middle of a call, that would crash the process."""

    def __init__(self, process: psutil.Process, locks: Sequence[int], main_has_finished: bool) -> None:
        gdb = shutil.which("gdb")
        if gdb is None:
            raise LooptopError(
                f"Cannot attach to {process.pid}: sys.remote_exec cannot reach it, and gdb is missing. Install gdb."
            )
        self._process = process
        path = ascii(_script_for(process))
        # It must not raise, or the app would see the error, and it leaves no name behind in __main__.
        run = f"with open({path}, 'rb') as file: exec(compile(file.read(), {path}, 'exec'), {{}})"
        body = f"try:\n {run}\nexcept Exception: pass"
        with _nameless_file() as code, _nameless_file() as script:
            code.write(f"exec({body!a}, {{}})\0".encode())
            script.write(_gdb_script(process.pid, f"/dev/fd/{code.fileno()}", main_has_finished).encode())
            self._log = _nameless_file()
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
        elif "ptrace: Operation not permitted" in said:
            what, next_step = denied(self._process)
        elif _OLD_GDB in said:
            what = f"this gdb is too old for the processor (it could not write its {_OLD_GDB}), and changed nothing"
            next_step = "Install gdb 14 or later, as in looptop's image, or start the process with looptop run."
        else:
            what, next_step = f"gdb failed ({said.rpartition(chr(10))[2].rstrip('.')})", "Start it with looptop run."
        raise LooptopError(f"Cannot attach to {self._process.pid}: {what}. {next_step}")
