"""A demo server to run scenarios in, and scenario files of a user's own."""

import shutil
import tempfile
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest

from looptop.lab.catalogue import choose
from looptop.lab.compare import run_in_turn
from looptop.lab.demo import Demo
from looptop.model.lab.comparison import stalls_during
from looptop.model.settings import Settings
from looptop.monitor import Monitor

NODE = pytest.param("node", marks=pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed"))


class Bench:
    def __init__(self, monitor, demo, runtime):
        self.monitor, self.demo, self.runtime = monitor, demo, runtime
        self.catalogue = demo.lab.catalogue(runtime)

    def ask(self, name, **values):
        return choose([name, name], values, self.catalogue)[0]

    def once(self, name, load=0, **values):
        (run,) = run_in_turn(self.monitor, self.demo, [self.ask(name, **values)], load=load)
        return run

    def run(self, name, **values):
        """Again, if the machine itself was the cause of the worst stall."""
        for _ in range(3):
            run = self.once(name, **values)
            if (stall := self.worst_stall(run)) is None or stall.cause not in ("starved", "suspended"):
                break
        assert run.error is None
        return run

    def pair(self, problem, fix, **values):
        runs = self.run(problem, **values), self.run(fix, **values)
        assert runs[0].result == runs[1].result is not None
        return runs

    def worst_stall(self, run):
        return next(iter(stalls_during(run, self.monitor.snapshot())), None)

    def assert_blamed(self, run, cause, code=None):
        """`code` is a part of a line that may be blamed, or a tuple of them. None: there must be no line."""
        stall = self.worst_stall(run)
        assert stall.cause == cause, stall
        if code is None:
            assert stall.site is None
        else:
            assert stall.site.file == self.catalogue.named(run.scenario).file
            line = Path(stall.site.file).read_text().split("\n")[stall.site.line - 1]
            assert any(part in line for part in ([code] if isinstance(code, str) else code))


@contextmanager
def open_bench(runtime, stuck_ms=10_000, **options):
    with tempfile.TemporaryDirectory(prefix="lt-", dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOPTOP_DIR", folder)
        with Monitor(Settings(stuck_ms=stuck_ms), on_screen=True) as monitor:
            demo = Demo(monitor, runtime, **options)
            try:
                yield Bench(monitor, demo, runtime)
            finally:
                demo.stop(1)


def write_scenario(folder, file, body, **constants):
    """`body` is that of its run function, in the file's language."""
    constants = {"TITLE": "Mine", "WATCH": "Look."} | constants
    if file.endswith(".py"):
        names = "".join(f", {name}" for name in constants.get("PARAMETERS", ()))
        head = "import asyncio, os, sys, time\n" + "".join(f"{name} = {value!r}\n" for name, value in constants.items())
        source = f"{head}async def run(lab{names}):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
    else:
        head = "".join(f"const {name} = {value!r};\n" for name, value in constants.items())
        source = f"{head}async function run(lab, values) {{\n{body}\n}}\nmodule.exports = {{ run }};\n"
    Path(folder).mkdir(exist_ok=True)
    Path(folder, file).write_text(source, "utf-8")
    return Path(folder, file)
