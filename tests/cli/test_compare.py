import json

import pytest

from tests.support.processes import assert_one_sentence, looptop

pytestmark = pytest.mark.slow


def test_the_same_work_with_three_effects_on_the_loop(runtime):
    report = json.loads(looptop("compare", "--json", "--runtime", runtime, "--set", "work_ms=500").stdout)
    blocking, chunked, worker = report["runs"]
    assert (report["format"], report["runtime"]) == (1, runtime)
    assert [run["scenario"] for run in report["runs"]] == ["blocking", "chunked", "worker"]
    assert int(blocking["result"]) == int(chunked["result"]) == int(worker["result"])
    assert blocking["lag_ms"]["max"] >= 0.9 * blocking["total_ms"]
    assert max(chunked["lag_ms"]["p90"], worker["lag_ms"]["p90"]) < blocking["lag_ms"]["max"] / 5
    assert blocking["heartbeats"]["seen"] <= 3 < chunked["heartbeats"]["seen"]
    assert worker["elu"] < 0.4 < chunked["elu"]
    for run in report["runs"]:
        total = run["rounds"]["total_ms"]
        assert run["rounds"]["count"] == 3
        assert total["min"] <= total["median"] == run["total_ms"] <= total["max"] > total["min"]
        assert run["machine_speed"] > 0


def test_the_table_has_bars():
    said = looptop("compare", "blocking", "worker", "--rounds", 2, "--set", "work_ms=700").stdout
    header, blocking, spread, worker = said.splitlines()[:4]
    assert spread.count("–") == 2
    assert "Medians of 2 interleaved rounds" in said
    assert "max lag" in header
    assert blocking.count("█") > 4 * worker.count("█")


@pytest.mark.quick
def test_an_unknown_scenario_gets_the_nearest():
    assert_one_sentence(looptop("compare", "chunkd"), 1, "'chunkd'", "chunked")
