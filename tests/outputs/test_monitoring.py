import json
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from looptop.outputs.health_check import check_health
from looptop.outputs.metrics import render_metrics
from looptop.wire import messages as wire
from tests.support.processes import LOOPTOP, ROOT, assert_one_sentence, free_port, looptop, wait_until, write_program
from tests.support.story import START, Story

needs_prometheus = pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed")

# Each line of input moves it on: a stall begins, the stall ends, the process ends.
ON_CUE = """
    async def main():
        await asyncio.to_thread(input)
        input()
        await asyncio.to_thread(input)
    run(main())
"""


def get(port, route):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{route}", timeout=10) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


def samples(story):
    text = render_metrics(story.model.snapshot(), story.model.totals()).decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def value(story, name, **labels):
    found = [s.value for s in samples(story) if s.name == f"looptop_{name}" and labels.items() <= s.labels.items()]
    assert len(found) <= 1
    return found[0] if found else None


@pytest.fixture
def service(tmp_path, spawn):
    """The shell outlives the program, so looptop does too."""
    port, command = free_port(), ["sh", "-c", '"$@"; read _', "sh", sys.executable, write_program(tmp_path, ON_CUE)]
    process = spawn([*LOOPTOP, "run", "--listen", port, "--", *command])
    wait_until(lambda: get(port, "/healthz")[0] == 200)
    return port, lambda: print(file=process.stdin, flush=True)


def test_the_metrics_give_the_figures_in_seconds():
    story = Story()
    story.steady(1, elu=0.5)
    assert value(story, "stalls_total", cause="cpu") == 0
    story.stall(500, cpu_share=1)
    story.sample(200)
    about = {"pid": "42", "thread": "MainThread", "runtime": "asyncio"}
    assert value(story, "stalls_total", cause="cpu", **about) == 1
    assert value(story, "blocked_seconds_total") == 0.5
    assert value(story, "busy_seconds_total") == pytest.approx(1.01)
    assert value(story, "utilization_ratio") == pytest.approx(1.22 / 1.82)
    assert value(story, "current_stall_seconds") == 0.2
    assert (value(story, "heartbeats_total"), value(story, "heartbeats_missed_total")) == (111, 50)
    assert (value(story, "lag_seconds_bucket", le="0.1"), value(story, "lag_seconds_count")) == (121, 161)
    story.disconnect()
    assert [(each.name, each.labels) for each in samples(story) if each.value] == [
        ("looptop_verdict", {"state": "unknown"})
    ]
    assert {each.name for each in samples(story)} == {"looptop_verdict"}


def test_the_metrics_give_each_routes_outcomes_and_latencies():
    story = Story()
    for _ in range(2):
        story.requests(wire.RouteCounts("GET /", 10, 0, ((10.0, 6), (300.0, 3)), failed=3, abandoned=1))
    ended = {name: value(story, "route_requests_total", outcome=name) for name in ("ok", "failed", "abandoned")}
    assert ended == {"ok": 12, "failed": 6, "abandoned": 2}
    buckets = [value(story, "route_latency_seconds_bucket", le=le) for le in ("0.005", "0.01", "0.25", "0.5", "+Inf")]
    assert buckets == [0, 12, 12, 18, 18]
    assert value(story, "route_latency_seconds_sum", route="GET /") == pytest.approx(1.92)


def test_requests_with_no_known_outcome_are_not_counted_as_ok():
    story = Story()
    story.requests(wire.RouteCounts("GET /", 10))
    assert [value(story, "route_requests_total", outcome=name) for name in ("ok", "unknown")] == [None, 10]


def test_the_metrics_verdict_is_of_the_present():
    story = Story()
    story.steady(1)
    assert value(story, "verdict", state="ok") == 1
    story.stall(300)
    assert (value(story, "verdict", state="trouble"), value(story, "open_findings", rule="blocking-site")) == (1, 1)
    story.steady(12)
    assert (value(story, "verdict", state="ok"), value(story, "open_findings", rule="blocking-site")) == (1, 0)
    story.say(wire.Unavailable(42, "waits", "it has no list of them"))
    assert (value(story, "verdict", state="ok"), value(story, "verdict", state="unknown")) == (0, 1)


def test_what_is_unknown_has_no_series():
    story = Story()
    story.steady(1, elu=None)
    assert (value(story, "utilization_ratio"), value(story, "busy_seconds_total")) == (None, None)


def test_threads_of_one_strange_name_stay_apart():
    story, name = Story(), 'a"} 1\nfake{b="\\'
    for thread in (42, 43):
        story.say(wire.Loop(thread, START, name, "asyncio"))
    threads = [sample.labels["thread"] for sample in samples(story) if sample.name == "looptop_heartbeats_total"]
    assert threads == ['a"} 1\\nfake{b="\\', 'a"} 1\\nfake{b="\\ (42:43)']


def test_health_fails_for_ten_seconds_after_a_second_of_lag():
    story = Story()
    story.stall(990)
    assert check_health(story.model.snapshot())["ok"]
    story.stall(1000)
    story.steady(9.5)
    assert not check_health(story.model.snapshot())["ok"]
    story.steady(1)
    assert check_health(story.model.snapshot())["ok"]


def test_a_loop_that_has_stopped_does_not_fail_health_for_ever():
    busy = Story()
    busy.stall(1500)
    busy.beat((10, 10), running=False)
    assert not check_health(busy.model.snapshot())["ok"]
    calm = Story(busy.model, source=2, pid=43, now=busy.now)
    calm.steady(5)
    assert not check_health(calm.model.snapshot())["ok"]
    calm.steady(6)
    assert check_health(calm.model.snapshot())["ok"]
    calm.disconnect()
    assert "No event loop" in check_health(calm.model.snapshot())["reason"]


def test_health_fails_only_while_the_app_is_suspended():
    story = Story()
    story.silence(5000, stopped=1)
    assert "suspended" in check_health(story.model.snapshot())["reason"]
    story.end_stall(5000)
    assert check_health(story.model.snapshot())["ok"]


def test_both_answer_while_the_loop_is_stuck_and_among_silent_clients(service):
    port, cue = service
    cue()
    with ExitStack() as silent:
        for _ in range(100):
            silent.enter_context(socket.create_connection(("127.0.0.1", port)))
        wait_until(lambda: '"blocked"' in (answer := get(port, "/healthz"))[1] and answer[0] == 503)
        assert json.loads(get(port, "/healthz?probe")[1])["loops"][0]["current_stall"]["duration_ms"] > 0
        assert "looptop_current_stall_seconds{" in get(port, "/metrics")[1]
    assert get(port, "/other")[0] == 404


def test_a_bad_address_is_found_before_the_command_starts(tmp_path):
    rest = ["--record", tmp_path / "run.rec", "--", "touch", tmp_path / "started"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_sentence(looptop("run", "--listen", taken.getsockname()[1], *rest), 1, "already in use")
    for address in ("http", "70000", "127.0.0.1:"):
        assert_one_sentence(looptop("run", "--listen", address, *rest), 2, "HOST:PORT")
    assert list(tmp_path.iterdir()) == []


@needs_prometheus
@pytest.mark.slow
def test_the_example_alerts_tell_creep_step_and_spike_apart():
    done = subprocess.run(
        ["promtool", "test", "rules", ROOT / "examples/prometheus/alerts_test.yml"], capture_output=True
    )
    assert done.returncode == 0, done


@needs_prometheus
@pytest.mark.slow
def test_a_real_prometheus_sees_a_stall_and_then_the_series_go(tmp_path, spawn, service):
    (port, cue), web = service, free_port()
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": [str(ROOT / "examples/prometheus/alerts.yml")],
        "scrape_configs": [{"job_name": "looptop", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}],
    }
    (tmp_path / "config.yml").write_text(json.dumps(config))
    flags = [f"--config.file={tmp_path}/config.yml", f"--storage.tsdb.path={tmp_path}/data"]
    spawn(["prometheus", *flags, f"--web.listen-address=127.0.0.1:{web}"], stderr=subprocess.DEVNULL)

    def query(expression):
        status, text = get(web, "/api/v1/query?" + urlencode({"query": expression}))
        return json.loads(text)["data"]["result"] if status == 200 else None

    wait_until(lambda: query("looptop_heartbeats_total > 0"), timeout=60)
    cue()
    wait_until(lambda: query('looptop_current_stall_seconds > 1.2 and on () ALERTS{alertname="LoopLagSpike"}'))
    cue()
    wait_until(lambda: query('increase(looptop_stalls_total{cause="blocking-call"}[1m]) > 0'))
    assert query("histogram_quantile(0.999, rate(looptop_lag_seconds_bucket[1m])) > 0.5")
    metrics = get(port, "/metrics")[1]
    checked = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, "", "")
    cue()
    wait_until(lambda: query("up == 1 unless on () looptop_heartbeats_total"))
    assert get(port, "/healthz")[0] == 503
