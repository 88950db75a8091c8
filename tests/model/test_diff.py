import random
from itertools import pairwise

import pytest

from looptop.model.code.frames import Frame
from looptop.model.diff.verdict import compare_runs
from looptop.model.report.view import FindingEntry, Percentiles
from looptop.model.unmeasured import Unmeasured
from looptop.outputs.diff import render_diff
from tests.support.runs import FETCH, SCORE, hot, loop, route, run, stalls
from tests.support.story import Story

NO_WAITS = (Unmeasured("waits", 0, "it keeps no list"),)
WORKER = loop(stalls(9, 300, in_worker=True), role="worker")
FAILING = (FindingEntry("failing", "", FETCH, "GET /", "GET /"),)


def finding(rule, site=FETCH, subject=""):
    return (FindingEntry(rule, "", site, subject=subject),)


def serving(requests, ms=2, **more):
    return run(routes=[route(requests, ms)], **more)


def some_slow(share):
    latencies = iter([900] * round(400 * share) + [20] * 400)
    return run(routes=[route(400, lambda: next(latencies))])


STALL_CASES = {
    "a stall is fixed": (run(stalls(9, 300)), run(), "better", ["gone"]),
    "one long stall appears": (run(seconds=2), run(stalls(1, 300), seconds=2.3), "worse", ["new"]),
    "a script's stall is fixed": (
        run(stalls(1, 900), seconds=0.95, ended=True),
        run(seconds=0.05, ended=True),
        "better",
        ["gone"],
    ),
    "one for another": (run(stalls(9, 300)), run(stalls(9, 300, SCORE)), "mixed", ["new", "gone"]),
    "shorter": (run(stalls(9, 300)), run(stalls(9, 150)), "better", ["better"]),
    "a wait 1.5 times as long": (run(stalls(3, 100)), run(stalls(3, 150)), "worse", ["worse"]),
    "shorter, so more of them": (run(stalls(170, 300)), run(stalls(400, 100)), "better", ["better"]),
    "shorter, but far more": (run(stalls(9, 300)), run(stalls(200, 150)), "worse", ["worse"]),
    "more often": (run(stalls(5, 300)), run(stalls(25, 300)), "worse", ["worse"]),
    "ten times as long a run": (run(stalls(5, 300)), run(stalls(50, 300), seconds=600), "same", ["same"]),
    "five times the load": (
        run(stalls(9, 300), routes=[route(90)]),
        run(stalls(45, 300), routes=[route(450)]),
        "same",
        ["same"],
    ),
    "a timer's, with less load": (
        run(stalls(30, 300), routes=[route(900)]),
        run(stalls(30, 300), routes=[route(9)]),
        "same",
        ["same"],
    ),
    "a slower machine": (run(stalls(9, 200, cause="cpu")), run(stalls(9, 260, cause="cpu")), "same", ["same"]),
    "twice the work": (run(stalls(9, 200, cause="cpu")), run(stalls(9, 400, cause="cpu")), "worse", ["worse"]),
    "a blip": (run(), run(stalls(1, 70, cause="cpu")), "same", []),
    "just over the threshold": (run(), run(stalls(40, 56, cause="cpu")), "same", []),
    "lifted by a wait for a core": (run(), run(stalls(40, 150, cause="cpu", cpu=45)), "same", []),
    "a wait, and then a wait for a core": (run(stalls(9, 100)), run(stalls(9, 190, cpu_wait=90)), "same", ["same"]),
    "they only seemed starved": (run(stalls(9, 200, None, "starved")), run(stalls(9, 150)), "same", []),
    "it spins until a deadline": (
        run(stalls(9, 150, cause="cpu", cpu=50)),
        run(stalls(9, 150, cause="cpu", cpu=150)),
        "same",
        ["same"],
    ),
    "mostly a wait for a core": (run(), run(stalls(3, 740, cpu_wait=600)), "same", []),
    "a starved machine": (run(), run(stalls(20, 200, None, "starved")), "same", []),
    "too rare to miss": (run(stalls(2, 900), seconds=3600), run(seconds=10), "same", []),
    "its route was not asked for": (
        run(stalls(9, 300, route="GET /a"), routes=[route(name="GET /a")]),
        run(routes=[route(name="GET /b")]),
        "same",
        [],
    ),
    "the line was lost": (run(stalls(9, 300, cause="cpu")), run(stalls(9, 300, None, "cpu")), "same", []),
    "the collector": (run(), run(stalls(12, 300, None, "gc")), "worse", []),
    "start-up": (run(), run(stalls(1, 900, startup=True)), "same", []),
    "also at start-up": (
        run(stalls(1, 900, startup=True)),
        run(stalls(1, 900, startup=True), stalls(100, 300)),
        "worse",
        ["new"],
    ),
    "also in a worker": (run(others=[WORKER]), run(stalls(100, 300), others=[WORKER]), "worse", ["new"]),
    "moved to a worker": (run(stalls(9, 300)), run(others=[WORKER]), "better", ["gone"]),
    "a lower threshold": (run(), run(stalls(90, 20), threshold=10), "same", []),
    "cut into slices": (run(stalls(90, 300), elu=0.5, cpu=0.5), run(elu=0.55, cpu=0.55), "better", ["gone"]),
}
OTHER_CASES = {
    "busier": (run(elu=0.2), run(elu=0.9), "worse"),
    "twice the CPU": (run(elu=0.2, cpu=0.2), run(elu=0.4, cpu=0.4), "worse"),
    "twice as busy, waiting for a core": (run(elu=0.2, cpu=0.2), run(elu=0.4, cpu=0.22), "same"),
    "always busy, with half a core": (run(elu=1, cpu=0.5, cpu_wait_ms=30_000), run(elu=1, cpu=1), "same"),
    "twice next to nothing": (run(elu=0.01, cpu=0.01), run(elu=0.02, cpu=0.02), "same"),
    "busier with its load": (serving(200, elu=0.2, cpu=0.2), serving(900, elu=0.9, cpu=0.9), "same"),
    "a timer's work, with less load": (serving(900, elu=0.4, cpu=0.4), serving(200, elu=0.4, cpu=0.4), "same"),
    "as full, serving half": (serving(900, elu=0.99, cpu=0.99), serving(450, elu=0.99, cpu=0.99), "worse"),
    "clients that wait their turn": (
        run(routes=[route(9000, busy_ms=900)], elu=0.5, cpu=0.5, profile=hot()),
        run(routes=[route(6000, busy_ms=900)], elu=0.67, cpu=0.67, profile=hot()),
        "worse",
    ),
    "a script that no longer waits": (
        run(elu=0.1, cpu=0.1, seconds=50, ended=True),
        run(elu=1, cpu=1, seconds=5, ended=True),
        "same",
    ),
    "200 ms to 400 ms": (serving(20, 200), serving(20, 400), "worse"),
    "200 ms to 300 ms": (serving(20, 200), serving(20, 300), "worse"),
    "200 ms to 210 ms": (serving(900, 200), serving(900, 210), "same"),
    "a route that computes, on a slower machine": (serving(200, 200, elu=0.6), serving(200, 260, elu=0.8), "same"),
    "a quick route's noise": (serving(50, 1), serving(50, 3), "same"),
    "a quick route, far slower": (serving(50, 2), serving(50, 25), "worse"),
    "a route that waited for the loop": (serving(50), serving(50, 35, lag_ms=Percentiles(40, 45)), "same"),
    "a queue behind a starved loop": (
        serving(50, 200),
        run(
            stalls(9, 900, None, "starved"),
            routes=[route(50, 2000)],
            cpu_wait_ms=45_000,
            lag_ms=Percentiles(230, 830, 900),
        ),
        "same",
    ),
    "slower, though it was starved before": (serving(50, 200, cpu_wait_ms=45_000), serving(50, 400), "worse"),
    "a fifth of its requests are slow": (some_slow(0), some_slow(0.2), "worse"),
    "a median between two kinds of request": (some_slow(0.47), some_slow(0.53), "same"),
    "it now only fails, and quickly": (serving(50, 200), run(routes=[route(50, 1, failed=50)]), "worse"),
    "it now works, and takes its time": (run(routes=[route(50, 1, failed=50)]), serving(50, 200), "better"),
    "it fails, and was saved with no outcomes": (
        run(routes=[route(50, 200, failed=None)]),
        run(routes=[route(50, 1, failed=50)]),
        "worse",
    ),
    "one failure": (serving(50), run(routes=[route(50, failed=1)]), "same"),
    "failing at another line": (
        run(routes=[route(50, failed=50)], findings=FAILING),
        run(routes=[route(50, failed=50)], findings=(FindingEntry("failing", "", SCORE, "GET /", "GET /"),)),
        "same",
    ),
    "failing, and no longer asked for": (run(routes=[route(50, failed=50)], findings=FAILING), run(), "same"),
    "a leak": (run(), run(findings=finding("leak")), "worse"),
    "a leak is fixed": (run(findings=finding("leak")), run(), "better"),
    "a fixed leak beside a new one": (run(findings=finding("leak")), run(findings=finding("leak", SCORE)), "mixed"),
    "another kind of leak there": (
        run(findings=finding("leak", subject="Timeout")),
        run(findings=finding("leak", subject="socket")),
        "mixed",
    ),
    "a leak, not looked for before": (run(unmeasured=NO_WAITS), run(findings=finding("leak")), "same"),
    "a leak, given no time": (run(findings=finding("leak")), run(seconds=3), "same"),
    "a spin is fixed": (run(elu=1, findings=finding("spin")), run(), "better"),
}


@pytest.mark.parametrize("case", STALL_CASES)
def test_stalls(case):
    before, after, verdict, changes = STALL_CASES[case]
    diff = compare_runs(before, after)
    assert (diff.verdict, [each.change for each in diff.sites]) == (verdict, changes)
    assert render_diff(diff).startswith(f"{verdict.capitalize()}: ")


@pytest.mark.parametrize("case", OTHER_CASES)
def test_cpu_routes_and_findings(case):
    before, after, verdict = OTHER_CASES[case]
    assert render_diff(compare_runs(before, after)).startswith(f"{verdict.capitalize()}: ")


def test_a_routes_percentiles_are_those_of_all_its_workers():
    quick, slow = ([route(requests, ms)] for requests, ms in ((100, 20), (80, 400)))
    before = run(routes=quick, others=[loop(routes=quick), loop(routes=quick)])
    diff = compare_runs(before, run(routes=quick, others=[loop(routes=slow), loop(routes=slow)]))
    assert (diff.reasons, diff.routes[0].after.p50_ms) == (("GET / is slower",), 400)


def test_same_says_how_small_a_change_it_could_have_seen():
    def serve(ms=200, cpu=0.3):
        return run(routes=[route(100, ms, busy_ms=100), route(2, name="GET /rare")], elu=0.3, cpu=cpu)

    diff = compare_runs(serve(), serve())
    least = {each.figure: each for each in diff.could_see if each.subject != "GET /rare"}
    _, limits, too_few, *_ = render_diff(diff).splitlines()
    assert f"{least['latency p50'].factor:.2f}× in a route's median latency" in limits
    assert too_few.startswith("1 route had too few answers")
    for figure, name, value in (("latency p50", "ms", 200), ("cpu", "cpu", 0.3)):
        under, over = (serve(**{name: value * least[figure].factor * by}) for by in (0.95, 1.05))
        assert (compare_runs(serve(), under).verdict, compare_runs(serve(), over).verdict) == ("same", "worse")


def test_same_says_what_it_could_not_compare():
    text = render_diff(compare_runs(run(cpu=0.1), run(cpu=0.1, unmeasured=NO_WAITS)))
    assert text.splitlines()[0].endswith("Not compared: waits.")
    assert "In after: Waits are not measured, because it keeps no list." in text


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        (("/srv/v1/shop/views.py", "/srv/v1"), ("/home/me/work/shop/views.py", "/home/me/work"), True),
        (("/srv/v1/shop/views.py", None), ("/home/me/work/shop/views.py", "/home/me/work"), True),
        (("/tmp/a/app.py", "/tmp"), ("/tmp/b/app.py", "/tmp"), True),
        (("/a/lib/python3.11/site-packages/x/y.py", None), ("/b/lib/python3.14/site-packages/x/y.py", None), True),
        (("/a/node_modules/x/index.js", None), ("/a/node_modules/y/index.js", None), False),
        (("/srv/v1/users/views.py", "/srv/v1"), ("/srv/v2/orders/views.py", "/srv/v2"), False),
    ],
)
def test_a_site_is_known_in_another_checkout(before, after, is_same):
    runs = [run(stalls(9, 300, Frame(file, len(file), "index")), folder=folder) for file, folder in (before, after)]
    assert [each.change for each in compare_runs(*runs).sites] == (["same"] if is_same else ["new", "gone"])


def test_files_of_one_name_in_one_checkout_are_told_apart():
    users, orders = (Frame(f"/srv/app/{name}/views.py", 5, "index") for name in ("users", "orders"))
    diff = compare_runs(run(stalls(9, 300, users), stalls(9, 300)), run(stalls(9, 300, orders), stalls(9, 300)))
    assert [each.change for each in diff.sites] == ["new", "gone", "same"]


def test_a_stall_that_only_waited_for_a_core_is_the_same():
    def told(lag, cpu_share):
        story = Story()
        for _ in range(9):
            story.stall(lag, cpu_share=cpu_share)
            story.steady(2 - lag / 1000)
        return story.model.report(0)

    calm, stretched, slower = told(200, 1), told(400, 0.52), told(400, 1)
    assert (compare_runs(calm, stretched).verdict, compare_runs(calm, slower).verdict) == ("same", "worse")


def test_twice_the_work_shows_although_the_earlier_run_had_half_a_core():
    lengths = iter([110, 300, 150, 260, 190, 230, 120, 280, 170])
    before, after = stalls(9, lambda: next(lengths), cause="cpu", cpu=100), stalls(9, 200, cause="cpu", cpu=200)
    assert compare_runs(run(before), run(after)).verdict == "worse"


def test_hot_lines():
    def changes(after):
        before = run(elu=0.9, profile=hot((SCORE, 0.8), (FETCH, 0.2)))
        return {each.site.function: each.change for each in compare_runs(before, after).lines}

    assert changes(run(elu=0.2, profile=hot((FETCH, 1)))) == {"score": "gone", "fetch": "same"}
    assert changes(run(elu=0.01)) == {"score": "gone", "fetch": "gone"}
    assert changes(run(elu=0.9)) == {}  # as busy, and not profiled
    assert changes(run(elu=0.9, profile=hot((FETCH, 0.2), unattributed=0.8))) == {"fetch": "same"}


def test_unrelated_programs_are_said_to_be():
    assert "different programs" in compare_runs(run(stalls(9, 300)), run(stalls(9, 300, SCORE))).notes[0]


@pytest.mark.parametrize("routes", [1, 30])
def test_chance_alone_makes_few_verdicts_however_many_routes_there_are(routes):
    def noisy():
        seconds = chance.uniform(10, 60)
        count = sum(chance.random() < 0.05 for _ in range(int(seconds * 10)))
        served = [route(int(seconds), lambda: chance.lognormvariate(4, 0.8), f"GET /{at}") for at in range(routes)]
        return run(stalls(count, lambda: chance.uniform(80, 400)), seconds=seconds, routes=served)

    chance = random.Random(1)
    runs = [noisy() for _ in range(41)]
    assert sum(compare_runs(*pair).verdict == "same" for pair in pairwise(runs)) >= 38
