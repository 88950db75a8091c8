"""The demo server: a real HTTP server in a process of its own, in which scenarios are allowed."""

import os
import socket
import subprocess

from looptop.control.command import Command
from looptop.control.environment import with_agent
from looptop.control.output_file import OutputFile
from looptop.lab.catalogue import read_catalogue
from looptop.lab.runtimes import RUNTIMES
from looptop.monitor import Monitor
from looptop_agent.settings import Settings


class Demo(Command):
    waiting_hint = "The demo server is starting."

    def __init__(self, monitor: Monitor, runtime: str, trace_sync_io: bool = False) -> None:
        server, folders = RUNTIMES[runtime].server(), (str(RUNTIMES[runtime].folder),)
        settings = Settings(str(monitor.listen()), os.getpid(), monitor.settings.threshold_ms, trace_sync_io, folders)
        self.output = self._output = OutputFile(keep=False)
        self.scenarios = read_catalogue(runtime)
        # Bound here, so that the URL is known before the server has started.
        with socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            super().__init__(
                [*server, str(listener.fileno())],
                with_agent(settings),
                stdin=subprocess.PIPE,  # the server ends when this closes
                stdout=self._output.fd,
                stderr=self._output.fd,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        self.label = "demo"

    def stop(self, grace_s: float) -> None:
        super().stop(grace_s)
        self.process.communicate()
        self._output.close()
