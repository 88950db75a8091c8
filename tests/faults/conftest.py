"""One app in each language that echoes its input, to have faults done to it."""

import sys

import psutil
import pytest

from looptop.control.environment import with_agent
from looptop_agent.settings import AgentSettings
from tests.support.node import NODES, write_script
from tests.support.processes import RawReader, write_program

PYTHON_APP = """
    held = []
    async def main():
        print(os.getpid(), flush=True)
        while word := (await asyncio.to_thread(sys.stdin.readline)).strip():
            if word == "stall":
                time.sleep(0.4)
            try:
                while word == "exhaust":
                    held.append(os.open(os.devnull, os.O_RDONLY))
            except OSError:
                pass
            while word == "release" and held:
                os.close(held.pop())
            print(word, flush=True)
    run(main())
    print("done")
    sys.exit(7)
"""
NODE_APP = """
    const fs = require("fs"), held = [];
    setTimeout(() => console.log(String(process.pid)), 200);
    require("readline").createInterface(process.stdin).on("line", (word) => {
      if (word === "stall") pause(400);
      try {
        while (word === "exhaust") held.push(fs.openSync("/dev/null"));
      } catch {}
      while (word === "release" && held.length) fs.closeSync(held.pop());
      console.log(word);
    }).on("close", () => { console.log("done"); process.exitCode = 7; });
"""


class App:
    def __init__(self, started, socket_folder):
        self.started = started
        self.process = psutil.Process(int(started.stdout.readline()))
        self.socket = socket_folder / f"{self.process.pid}.sock"

    def tell(self, word):
        print(word, file=self.started.stdin, flush=True)
        assert self.started.stdout.readline() == f"{word}\n"

    def assert_is_watched(self):
        with RawReader(self.socket) as reader:
            reader.until("beats")
            self.tell("stall")
            reader.until("beats", lambda message: any(gap >= 390 for gap, _ in message["beats"]))

    def assert_ends_well(self):
        assert self.started.communicate(timeout=20) == ("done\n", "")
        assert self.started.returncode == 7


@pytest.fixture(params=["python", "node"])
def app_command(request, tmp_path):
    if request.param == "python":
        return [sys.executable, "-W", "error", write_program(tmp_path, PYTHON_APP)]
    if NODES[0] is None:
        pytest.skip("Node.js is not installed")
    return [NODES[0], write_script(tmp_path, NODE_APP)]


@pytest.fixture
def start_app(spawn, app_command, socket_folder):
    """With its agent, and behind the given words, if any."""
    return lambda *before, **options: App(
        spawn([*before, *app_command], **{"env": with_agent(AgentSettings())} | options), socket_folder
    )


@pytest.fixture
def root():
    if psutil.Process().uids().effective != 0:
        pytest.skip("privilege: only root can act as another user")
