import random

import msgspec
import pytest
from msgspec.structs import replace

from looptop.model.diff.run import Finding, Heartbeats, HotLine, Loop, Percentiles, Profile, Route, Run, Site, SiteTotal
from looptop.model.diff.run import Stall as Listed
from looptop.model.diff.verdict import compare_runs
from looptop.outputs.diff import render_diff
from looptop.outputs.json_report import render_report
from tests.support.story import Story

FETCH, SCORE = Site("/srv/app/rates.py", 31, "fetch"), Site("/srv/app/rank.py", 12, "score")


def stalls(count, ms, site=FETCH, cause="blocking-call", **more):
    return SiteTotal(cause, count, count * ms, ms, site, **more)


def run(*totals, seconds=60, elu=0.05, requests=None, p50=2, threshold=50, **more):
    routes = requests and (Route("GET /", requests, latency_ms=Percentiles(p50, p50, p50, p50)),)
    loop = Loop("asyncio", totals, elu=elu, heartbeats=Heartbeats(int(seconds * 100)), routes=routes, **more)
    return Run(seconds, (loop,), threshold)


def hot(*lines, unattributed=0):
    return Profile(500, unattributed, tuple(HotLine(*line) for line in lines))


LEAK, SPIN = (Finding("leak", site=FETCH),), (Finding("spin", site=FETCH),)
CASES = {
    "a stall is fixed": (run(stalls(9, 300)), run(), "better", ["gone"]),
    "one long stall appears": (run(seconds=2), run(stalls(1, 300), seconds=2.3), "worse", ["new"]),
    "a script's stall is fixed": (run(stalls(1, 900), seconds=0.95), run(seconds=0.05), "better", ["gone"]),
    "one for another": (run(stalls(9, 300)), run(stalls(9, 300, SCORE)), "mixed", ["new", "gone"]),
    "shorter": (run(stalls(9, 300)), run(stalls(9, 150)), "better", ["better"]),
    "shorter, so more of them": (run(stalls(170, 300)), run(stalls(400, 100)), "better", ["better"]),
    "more often": (run(stalls(5, 300)), run(stalls(25, 300)), "worse", ["worse"]),
    "ten times as long a run": (run(stalls(5, 300)), run(stalls(50, 300), seconds=600), "same", ["same"]),
    "five times the load": (run(stalls(9, 300), requests=90), run(stalls(45, 300), requests=450), "same", ["same"]),
    "a timer's, less load": (
        run(stalls(30, 300), requests=900),
        run(stalls(30, 300), requests=9),
        "same",
        ["same"],
    ),
    "a slower machine": (run(stalls(9, 200, cause="cpu")), run(stalls(9, 380, cause="cpu")), "same", ["same"]),
    "a blip": (run(), run(stalls(1, 70, cause="cpu")), "same", []),
    "a starved machine": (run(), run(stalls(20, 200, None, "starved")), "same", []),
    "too rare to miss": (run(stalls(2, 900), seconds=3600), run(seconds=10), "same", []),
    "the line was lost": (run(stalls(9, 300, cause="cpu")), run(stalls(9, 300, None, "cpu")), "same", []),
    "the collector": (run(), run(stalls(9, 300, None, "gc")), "worse", []),
    "start-up, in an old report": (run(stalls(1, 900)), run(stalls(1, 900, startup=True)), "same", []),
    "a lower threshold": (run(), run(stalls(90, 20), threshold=10), "same", []),
    "cut into slices": (run(stalls(90, 300), elu=0.5), run(elu=0.55), "better", ["gone"]),
    "busier": (run(elu=0.2), run(elu=0.9), "worse", []),
    "busier with its load": (run(elu=0.2, requests=200), run(elu=0.9, requests=900), "same", []),
    "as full, serving more": (run(elu=0.99, requests=200), run(elu=0.99, requests=900), "better", []),
    "a slower route": (run(requests=50), run(requests=50, p50=200), "worse", []),
    "a quick route's noise": (run(requests=50), run(requests=50, p50=15), "same", []),
    "a quick route, far slower": (run(requests=50), run(requests=50, p50=25), "worse", []),
    "a leak": (run(waits=()), run(waits=(), findings=LEAK), "worse", []),
    "a leak is fixed": (run(waits=(), findings=LEAK), run(waits=()), "better", []),
    "a leak, not looked for before": (run(), run(waits=(), findings=LEAK), "same", []),
    "a leak, given no time": (run(waits=(), findings=LEAK), run(waits=(), seconds=3), "same", []),
    "a spin is fixed": (run(elu=1, profile=hot((FETCH, 1)), findings=SPIN), run(), "better", []),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict(case):
    before, after, verdict, changes = CASES[case]
    diff = compare_runs(before, after)
    assert (diff.verdict, [each.change for each in diff.sites]) == (verdict, changes)
    assert render_diff(diff).startswith(f"{verdict.capitalize()}: ")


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
    runs = [run(stalls(9, 300, Site(file, len(file), "index")), folder=folder) for file, folder in (before, after)]
    assert [each.change for each in compare_runs(*runs).sites] == (["same"] if is_same else ["new", "gone"])


def test_files_of_one_name_in_one_checkout_are_told_apart():
    users, orders = (Site(f"/srv/app/{name}/views.py", 5, "index") for name in ("users", "orders"))
    diff = compare_runs(run(stalls(9, 300, users), stalls(9, 300)), run(stalls(9, 300, orders), stalls(9, 300)))
    assert [each.change for each in diff.sites] == ["new", "gone", "same"]


def test_a_comprehension_is_known_by_its_older_name():
    runs = (run(stalls(9, 300, Site("/srv/app.py", 3, name))) for name in ("<genexpr>", "total.<genexpr>"))
    assert compare_runs(*runs).verdict == "same"


def test_a_stall_that_only_waited_for_a_core_is_the_same():
    def told(lag, cpu_share):
        story = Story()
        for _ in range(9):
            story.stall(lag, cpu_share=cpu_share)
            story.steady(2 - lag / 1000)
        return msgspec.json.decode(render_report(story.model.report(0)), type=Run)

    calm, stretched, slower = told(200, 1), told(700, 1), told(700, 1)
    assert calm.loops[0].stalls[0].cpu_ms == 200
    shared = [replace(stall, evidence="210 ms of CPU in 700 ms") for stall in slower.loops[0].stalls]
    stretched = replace(stretched, loops=(replace(stretched.loops[0], stalls=tuple(shared)),))
    assert (compare_runs(calm, stretched).verdict, compare_runs(calm, slower).verdict) == ("same", "worse")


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


def test_made_up_runs_of_one_noisy_program_are_the_same_19_times_in_20():
    def noisy(chance):
        seconds, speed, totals, listed = chance.uniform(10, 60), chance.uniform(1, 1.9), [], []
        for site, cause, ms, rate in ((FETCH, "blocking-call", 200, 0.5), (SCORE, "cpu", 120 * speed, 0.3)):
            lengths = [ms * chance.uniform(0.6, 1.4) for _ in range(int(seconds * 10)) if chance.random() < rate / 10]
            totals += [SiteTotal(cause, len(lengths), sum(lengths), max(lengths), site)] if lengths else []
            listed += [Listed(length, site) for length in lengths]
        totals += [stalls(chance.randint(1, 9), chance.uniform(50, 200), None, "starved")]
        return run(*totals, seconds=seconds, elu=0.3 * speed, stalls=tuple(listed))

    chance = random.Random(1)
    assert sum(compare_runs(noisy(chance), noisy(chance)).verdict == "same" for _ in range(400)) >= 380
