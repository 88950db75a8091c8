"""The JSON reports of both releases open whole, in `report` and in `diff`.

Release 637076e made its reports from the recordings in tests/recording/fixtures. test_saved_runs.py tells of the rest.
"""

import json
from pathlib import Path

import pytest

from looptop.cli.app import run_app
from looptop.model.diff.verdict import compare_runs
from looptop.outputs.json_report import parse_report
from tests.compatibility.test_saved_runs import is_pinned, values
from tests.support.recordings import FIXTURES, replayed
from tests.support.story import Story, frame

HERE = Path(__file__).parent
RECORDINGS = {
    **{HERE / f"637076e/{name}.json": FIXTURES / f"format1-{name}.rec" for name in ("asyncio", "node")},
    **{HERE / f"34845af/{name}.json": HERE / f"34845af/{name}.rec" for name in ("python", "node")},
}

each_report = pytest.mark.parametrize("saved", RECORDINGS, ids=lambda path: f"{path.parent.name}-{path.stem}")


@each_report
def test_report_keeps_every_value_and_gives_each_format(saved, tmp_path):
    outputs = [tmp_path / f"r.{end}" for end in ("json", "html", "txt", "folded", "speedscope.json")]
    assert run_app(["report", str(saved), *(f"-o{path}" for path in outputs)]) == 0
    then, now = (json.loads(path.read_text()) for path in (saved, outputs[0]))
    found = dict(values(now))
    assert {path: found.get(path, "missing") for path, _ in values(then)} == dict(values(then))
    function = then["loops"][0]["sites"][0]["site"]["function"]
    assert all(function in path.read_text() for path in outputs)
    assert [route["latency_ms"]["mean"] or route["outcomes"] for route in now["routes"]] == [None] * len(now["routes"])


@each_report
def test_it_gets_the_verdict_of_its_recording(saved):
    migrated, played = parse_report(saved.read_bytes()).verdict, replayed(RECORDINGS[saved]).verdict
    assert (migrated.state, migrated.rule) == ("trouble", played.rule)


@each_report
@pytest.mark.parametrize("order", [1, -1])
def test_diff_finds_it_the_same_as_its_recording(saved, order, capfd):
    assert run_app(["diff", *[str(saved), str(RECORDINGS[saved])][::order], "--json", "--check"]) == 0
    answer = json.loads(capfd.readouterr().out)
    assert (answer["verdict"], {each["change"] for each in answer["sites"]}) == ("same", {"same"})
    assert "CPU time" in answer["not_compared"]


@pytest.mark.parametrize("name", ["asyncio", "node"])
def test_the_first_releases_recording_gives_all_that_it_gave(name, capfd):
    saved = HERE / f"637076e/{name}.json"
    assert run_app(["report", str(RECORDINGS[saved]), "--json"]) == 0
    found = dict(values(json.loads(capfd.readouterr().out)))
    pinned = {path: value for path, value in values(json.loads(saved.read_text())) if is_pinned(path)}
    assert {path: found.get(path, "missing") for path in pinned} == pinned


def test_workers_of_an_older_report_are_added_up():
    report = json.loads((HERE / "34845af/python.json").read_text())
    (loop,) = report["loops"]
    slow = [route | {"latency_ms": {"p50": 900, "p99": 950, "max": 990}} for route in loop["routes"]]
    report["loops"] += [loop | {"pid": pid, "routes": slow} for pid in (2, 3)]
    migrated = parse_report(json.dumps(report).encode())
    rank = next(route for route in migrated.routes if route.route == "GET /rank")
    assert (rank.requests, rank.latency_ms.p50, rank.latency_ms.mean, rank.latencies_estimated) == (
        243,
        pytest.approx(900, rel=0.01),
        None,
        True,
    )
    assert len(migrated.findings[0].pids) == 3


def test_the_first_releases_start_up_and_comprehensions_are_known():
    def saved(*stacks):
        frames = [[{"file": file, "line": line, "function": name} for file, line, name in each] for each in stacks]
        stalls = [
            {"duration_ms": 900, "cause": "cpu", "site": each[-1 if len(each) > 2 else 0], "stack": each}
            for each in frames
        ]
        loop = {"runtime": "asyncio", "heartbeats": {"expected": 300}, "stalls": stalls}
        return parse_report(json.dumps({"format": 1, "duration_s": 3, "loops": [loop]}).encode())

    importing = (
        ("/v/site-packages/big.py", 1, "<module>"),
        ("<frozen importlib._bootstrap>", 9, "_load"),
        ("/a.py", 2, "f"),
    )
    summing = ("/srv/app/views.py", 10, "<genexpr>"), ("/srv/app/views.py", 10, "total")
    story = Story()
    story.stall(900, (frame(function="total.<genexpr>"),), cpu_share=1)
    story.steady(2)
    diff = compare_runs(saved(importing, summing), story.model.report(0))
    assert (diff.verdict, [each.change for each in diff.sites]) == ("same", ["same"])
