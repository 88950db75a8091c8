"""Options as people type them."""

import json
import sys

import click
import pytest

from looptop.cli.app import looptop as commands
from looptop.cli.units import parse_keep
from looptop.recording.folder import Keep
from tests.support.processes import assert_one_sentence, looptop, write_program
from tests.support.recordings import FIXTURES

STALL = "async def main(): time.sleep(0.3)\nrun(main())\n"


def parsed(*words):
    return commands.commands["run"].make_context("run", list(words)).params


@pytest.mark.parametrize(
    ("option", "spellings", "value"),
    [
        ("duration", ["300", "5m", "5min", " 5 M ", "300s", "300000ms", "4m60s", "3e2"], 300),
        ("threshold", ["100", "100ms", "0.1s", ".1S"], 100),
        ("warmup", ["5400", "1.5h", "1h30m"], 5400),
        ("grace", ["0.25", "250ms"], 0.25),
        ("max-lag", ["2000", "2s"], 2000),
        ("stuck", ["86400", "1d"], 86400),
    ],
)
def test_every_time_takes_a_unit(option, spellings, value):
    assert {parsed(f"--{option}={each}")[option.replace("-", "_")] for each in spellings} == {value}


def test_keep_takes_a_time_or_a_size():
    assert [parse_keep(each) for each in ("2h", "30m", "200MB", "1.5 gb", "64KiB")] == [
        *(Keep(ms=7_200_000), Keep(ms=1_800_000)),
        *(Keep(size=200e6), Keep(size=1.5e9), Keep(size=65536)),
    ]


@pytest.mark.parametrize("time", ["5x", "m", "5m3", "1,5s", "-5s", "inf", "1e999s", ""])
def test_what_is_no_time_is_refused(time):
    with pytest.raises(click.UsageError, match="such as 250ms"):
        parsed(f"--duration={time}")


def test_rules_are_listed_in_any_way_and_a_wrong_one_is_named():
    both = parsed("--fail-on", "Overloaded, lag_spike,", "--fail-on=sync-io")["fail_on"]
    assert both == {"overloaded", "lag-spike", "sync-io"}
    assert_one_sentence(looptop("run", "--fail-on", "overloaded,leek", "true"), 2, "'leek' is not a rule", "sync-io")


@pytest.mark.slow
def test_each_report_is_written(tmp_path):
    names = "a.json", "a.html", "a.speedscope.json", "./a.json"
    done = looptop("report", FIXTURES / "format1-node.rec", *(f"-o{name}" for name in names), cwd=tmp_path)
    assert (done.returncode, len(list(tmp_path.iterdir()))) == (0, 3)
    assert "loops" in json.loads((tmp_path / "a.json").read_text())
    assert json.loads((tmp_path / "a.speedscope.json").read_text())["profiles"]
    looptop("run", "--report=b.json", "--report=b.folded", sys.executable, write_program(tmp_path, STALL), cwd=tmp_path)
    assert json.loads((tmp_path / "b.json").read_text())["loops"]
    assert "program.py" in (tmp_path / "b.folded").read_text()


@pytest.mark.slow
def test_an_empty_report_says_why(tmp_path):
    reports = [f"--report=r.{ending}" for ending in ("json", "txt", "html", "speedscope.json", "folded")]
    done = looptop("run", *reports, "false", cwd=tmp_path)
    assert all("The command failed" in (tmp_path / f"r.{ending}").read_text() for ending in ("json", "txt", "html"))
    assert "r.folded is empty: it holds stalls, and no loop was seen" in done.stderr
    assert "r.speedscope.json is empty: no loop was seen" in done.stderr
    calm = sys.executable, write_program(tmp_path, "run(asyncio.sleep(0))")
    assert "no loop was 5000 ms late" in looptop("run", "--threshold=5s", reports[-1], *calm, cwd=tmp_path).stderr


def test_pm2s_daemon_is_told_of(tmp_path):
    (pm2 := tmp_path / "pm2").write_text("#!/bin/sh\n")
    pm2.chmod(0o755)
    assert "live on with the agent" in looptop("run", pm2, "start", "app.js").stderr
    assert "live on" not in looptop("run", pm2, "start", "app.js", "--no-daemon").stderr
