"""Makes a running Node.js load the agent, through its inspector."""

import select
import subprocess
import sys

import psutil

from looptop.control.agent_files import agents_for
from looptop.errors import LooptopError
from looptop.processes.discovery import inspector_port


class InspectorVisit:
    """Runs in a process of its own, which closes the inspector again even if looptop has gone by then."""

    def __init__(self, process: psutil.Process) -> None:
        self._pid = process.pid
        arguments = process.pid, inspector_port(process), agents_for(process) / "node"
        self._visitor = subprocess.Popen(
            [sys.executable, "-P", "-m", "looptop.control.inject.inspector", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    @property
    def is_held_up(self) -> bool:
        """The visitor says so with its only line of output."""
        output = self._visitor.stdout
        return output is not None and self._visitor.poll() is None and bool(select.select([output], [], [], 0)[0])

    def is_done(self) -> bool:
        if self._visitor.poll() is None:
            return False
        complaint = self._visitor.communicate()[1].strip().rpartition("\n")[2]
        if self._visitor.returncode:
            raise LooptopError(f"Cannot attach to {self._pid}: {complaint}")
        return True
