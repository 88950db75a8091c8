"""Programs whose tasks wait, and their censuses. A test module names this in `pytest_plugins`.

PYTEST_DONT_REWRITE: test modules import it before pytest does.
"""

import sys
import textwrap
from contextlib import ExitStack, suppress

import msgspec
import pytest

from looptop.wire.messages import Waits
from tests.support.processes import RawReader, wait_until, with_agent_importable, write_program

_START = """
kept = []
def start(*coroutines):
    kept.extend(map(asyncio.ensure_future, coroutines))
async def forever():
    await asyncio.Event().wait()
async def _main():
    await main()
    await asyncio.sleep(0.3)
    import looptop_agent
    looptop_agent.start()
    await forever()
"""


class Censuses:
    """Finds groups by the comment at the end of a line of the program."""

    def __init__(self, reader, program, process=None):
        self.reader, self.process = reader, process
        self._file, self._lines = str(program), program.read_text().split("\n")

    def mark(self, stack):
        """That of the innermost marked line."""
        lines = (self._lines[line - 1] for file, line, _ in stack if file == self._file)
        return next((line.rpartition("  # ")[2] for line in lines if "  # " in line), None)

    def next(self):
        """Groups by mark. Of several at one line, the one that does not just wait for another task."""
        message = self.reader.until("waits")
        msgspec.convert(message, Waits)
        groups = sorted(message["groups"], key=lambda group: group["on"] != "wait_for")
        return {self.mark(group["stack"]): group for group in groups}

    def until(self, condition):
        for _ in range(20):
            groups = self.next()
            with suppress(KeyError):
                if condition(groups):
                    return groups
        raise AssertionError(f"no census met the condition; the last was {groups}")

    def holders(self, group):
        return sorted(self.mark(each["stack"]) for each in group["holders"] for _ in range(each["count"]))


@pytest.fixture
def censuses(spawn, tmp_path, socket_folder):
    def start(source, *arguments, python=sys.executable, runtime="asyncio", ending=_START + "run(_main())"):
        """The agent comes once the source's `main` has started its tasks."""
        program = write_program(tmp_path, textwrap.dedent(source) + ending, runtime)
        process = spawn([python, program, *arguments], env=with_agent_importable(), stderr=None)
        path = socket_folder / f"{process.pid}.sock"
        wait_until(path.exists, timeout=60)
        reader = stack.enter_context(RawReader(path))
        reader.send(type="detail", level="auto")
        return Censuses(reader, program, process)

    with ExitStack() as stack:
        yield start
