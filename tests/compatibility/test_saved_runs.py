"""What release 34845af saved opens whole.

Each recording is `looptop run --detail full --stuck 3` of a small shop under /srv/shop, on aiohttp or Express. Only its
paths were rewritten. That release then made the report beside it. /reports/7 blocks the loop four times, while /rank
computes and one request to /export waits.
"""

import gzip
import json
from pathlib import Path

import pytest

from looptop.recording.player import Player
from looptop.recording.reader import Recording
from looptop.ui.replay import ReplayDashboard
from tests.support.processes import looptop
from tests.support.recordings import read_events
from tests.ui.conftest import User

SAVED = Path(__file__).with_name("34845af")
SENTENCES = ("advice", "evidence", "text", "on")  # these may be reworded
CORRECTED = ("busy_ms", "delayed")  # of a route

pytestmark = pytest.mark.parametrize("name", ["python", "node"])


def values(tree, path=()):
    """Each value with its path. Routes go by name, since their order depends on figures that were corrected."""
    if not (tree and isinstance(tree, dict | list)):
        yield path, tree
    elif isinstance(tree, dict):
        for key, inner in tree.items():
            yield from values(inner, (*path, key))
    else:
        yield (*path, "length"), len(tree)
        for index, inner in enumerate(tree):
            is_route = path == ("loops", 0, "routes")
            yield from values(inner, (*path, inner["route"] if is_route else index))


def is_pinned(path):
    return path[-1] not in SENTENCES and not (path[:3] == ("loops", 0, "routes") and path[-1] in CORRECTED)


def test_no_event_is_skipped(name):
    _header, *lines = gzip.decompress((SAVED / f"{name}.rec").read_bytes()).splitlines()
    assert len(read_events(SAVED / f"{name}.rec")[1]) == len(lines)


def test_report_gives_all_that_the_release_gave(name, tmp_path):
    done = looptop("report", SAVED / f"{name}.rec", "-o", tmp_path / "r.json", "-o", tmp_path / "r.html")
    assert done.returncode == 0, done.stderr
    then, now = (json.loads(path.read_text()) for path in (SAVED / f"{name}.json", tmp_path / "r.json"))
    assert all(then["loops"][0][topic] for topic in ("stalls", "routes", "profile", "waits"))
    if name == "node":  # its host was crowded, and that release blamed /rank for a stall that had 23 ms of CPU
        assert then["loops"][0]["findings"].pop()["site"]["function"] == "rank"
    pinned, found = {path: value for path, value in values(then) if is_pinned(path)}, dict(values(now))
    assert {path: found.get(path, "missing") for path in pinned} == pinned
    assert now["unmeasured"] == []
    routes = {each["route"]: each for each in now["loops"][0]["routes"]}
    assert (routes["GET /export"]["requests"], routes["GET /export"]["delayed"]) == (1, 1)
    assert all(each["busy_ms"] >= each["blocked_ms"] and each["outcomes"] is None for each in routes.values())
    page = (tmp_path / "r.html").read_text()
    assert all(f'id="{section}"' in page for section in ("sites", "profile", "routes", "waits"))


async def test_replay_shows_every_tab(name):
    with Recording(SAVED / f"{name}.rec") as recording:
        async with ReplayDashboard(Player(recording, clock=lambda: 0)).run_test(size=(120, 40)) as pilot:
            user = User(pilot, None)
            await user.press("e", "2")
            await user.sees("in report", "GET /reports/", "requests waited")
            await user.press("3", "h")
            await user.sees("Top by line · whole run", "GET /rank", "total")
            await user.press("4")
            await user.sees("3 routes", "GET /export")
            await user.press("5")
            await user.sees("app.py:26" if name == "python" else "app.js:18")


def test_diff_finds_the_report_and_its_recording_the_same(name):
    done = looptop("diff", SAVED / f"{name}.json", SAVED / f"{name}.rec", "--json", "--check")
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert (answer["verdict"], len(answer["routes"])) == ("same", 3)
    # That release did not save for how long a loop ran, so the report's length is estimated from its heartbeats.
    by_length = ("duration_s", "blocked_ms_per_s", "stalls_per_min", "requests_per_s")
    estimated = {figure: pytest.approx(answer["after"][figure], rel=0.03) for figure in by_length}
    assert answer["before"] == answer["after"] | estimated | {"cpu": None, "memory_bytes_per_s": None}
    for topic in ("sites", "lines", "routes"):
        assert {each["change"] for each in answer[topic]} == {"same"}, topic
