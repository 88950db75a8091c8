import asyncio
import sys

import pytest

from looptop.ui.lab.steps import STEPS
from tests.support.lab import write_scenario
from tests.support.processes import LOOPTOP, write_program
from tests.support.random_keys import hit_keys
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow


def finished(user):
    return [run for run in user.app.view.snapshot.runs if run.ended]


@pytest.mark.parametrize("size", [(80, 24), (120, 40)], ids=str)
async def test_a_pair_with_a_changed_parameter_under_load(dashboard, size):
    async with dashboard(size=size) as user:
        await user.sees("♥")
        await user.press("l", "plus", "s")
        await user.sees("Problem: blocking", "Fix: chunked", "No await", "The loop freezes", "load 500/s")
        await user.press("left", "left", "a")
        await user.sees("chunked against blocking: the same work in", "blocking.py:", "request p50", "work_ms=500")
        assert [run.parameters["work_ms"] for run in finished(user)] == [500, 500]
        await user.press("l", "1")
        await user.sees("request p99")
        await user.until(lambda: "load 500/s" not in user.text)


async def test_the_palette_broken_files_and_errors(dashboard, tmp_path):
    write_scenario(tmp_path / "own", "oops.py", "raise ValueError('[b]no[/] \\x1b[31m')", TITLE="[red]Mine[/]")
    write_scenario(tmp_path / "own", "typo.py", "return (")
    async with dashboard(folders=[str(tmp_path / "own")]) as user:
        await user.sees("♥")
        await user.press("s")
        await user.sees("Broken file", "line 5: '(' was never closed", "[red]Mine[/]")
        await user.press("ctrl+p", *"oops")
        await user.until(lambda: "[red]Mine[/]" in user.text and "json-parse" not in user.text.partition("oops")[0])
        await asyncio.sleep(1)
        await user.press("enter")
        await user.sees(r"✗ ValueError: [b]no[/] \x1b[31m (oops.py:5)")


async def test_the_tour_moves_only_at_a_key(dashboard):
    async with dashboard(size=(80, 24), tour=True) as user:
        await user.sees("1/10", "♥")
        await user.press("pagedown")
        await user.until(lambda: finished(user))
        await user.sees("2/10")
        await user.press("pageup")
        for step in STEPS:
            await user.sees(step.title, step.caption.split()[-1])
            assert all(map(user.app.view.catalogue.named, step.scenarios))
            await asyncio.sleep(0.2)
            await user.press("right")
        await user.until(lambda: "10/10" not in user.text)


def test_in_a_service_each_run_is_confirmed(tmp_path):
    program = write_program(tmp_path, "run(asyncio.sleep(60))")
    command = [*LOOPTOP, "run", "--allow-scenarios", "--", sys.executable, program]
    with Terminal(command, env={"TMPDIR": str(tmp_path)}) as terminal:
        terminal.expect("Blocking")
        for key, answer in ("bn", "c\r", "wy"):
            terminal.type(key)
            terminal.expect("cooperative")
            terminal.type(answer)
            terminal.expect("cooperative", present=False)
        terminal.expect("max lag")
        terminal.expect("worker")
        assert "blocking" not in terminal.text
        assert "chunked" not in terminal.text
        terminal.type("R")
        terminal.expect("never yours")


def test_random_keys_under_load():
    keys, processes = hit_keys(8, 1)
    assert keys > 10
    assert processes >= 3
