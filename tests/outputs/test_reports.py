import html
import json
import re
import shutil
import subprocess

import pytest

from looptop.model.code.excerpt import Excerpt
from looptop.model.events import Notice, SourceRead
from looptop.model.model import Model
from looptop.model.settings import Settings
from looptop.outputs.report_file import render
from looptop.wire import messages as wire
from tests.support.recordings import FIXTURES, replayed
from tests.support.shop import busy_shop, stuck_shop
from tests.support.story import START, Story, frame

MARKUP = '</style></pre>"><img src=x>{{7*7}};\n\x1b[2J'

# The page is put in a frame of the given width, and a script outside it reports what the browser made of it.
INSPECTOR = """<iframe style="width:%dpx;height:800px;border:0" srcdoc="%s" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  document.body.textContent = JSON.stringify({
    text: page.body.textContent,
    tags: [...new Set(all('*').map(element => element.localName))],
    fetches: all('[src],[href]').length + this.contentWindow.performance.getEntriesByType('resource').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    sections: all('section').map(section => section.id || section.className),
    lineToFix: all('#verdict .site').map(element => [element.innerText, box(element).bottom]),
    blamed: all('#verdict .blamed').map(element => element.innerText),
    lanes: all('.lanes .lane').map(lane => lane.querySelector('b').innerText),
    axes: [...new Set(all('.lanes svg').map(chart => `${box(chart).left} ${box(chart).width}`))],
    stalls: all('.lag .area.bad').map(area => box(area).width * box(area).height),
    bars: all('.histogram i').filter(bar => box(bar).height > 0).length,
  })"></iframe>"""


@pytest.fixture
def browse(tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")

    def inspect(report, width=1200):
        (page := tmp_path / "page.html").write_text(INSPECTOR % (width, html.escape(render(".html", report))))
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
        flags = ["--headless", "--no-sandbox", "--disable-dev-shm-usage", f"--user-data-dir={tmp_path}/profile"]
        done = subprocess.run(["chromium", *flags, *offline, "--dump-dom", page.as_uri()], capture_output=True)
        return json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout.decode(), re.DOTALL)[1]))

    return inspect


def marked_up():
    story = Story()
    story.say(wire.Loop(42, START, MARKUP, MARKUP))
    story.model.apply(Notice(MARKUP))
    story.model.apply(SourceRead(1, Excerpt(f"/{MARKUP}", 1, 1, (MARKUP,), problem=MARKUP)))
    story.sample(30, (frame(f"/{MARKUP}", 1, MARKUP),), task=MARKUP)
    story.stall(300, (frame(f"/{MARKUP}", 1, MARKUP),))
    stack, routes = (frame(f"/{MARKUP}", 1, MARKUP),), (wire.RouteRequests(MARKUP, 1),)
    story.requests(wire.RouteCounts(MARKUP, 1))
    story.profile((stack, 980, MARKUP), seconds=4)
    lock = {"routes": routes, "unchanged": 20_000, "holders": (wire.WaitHolder(stack, route=MARKUP),), "task": MARKUP}
    story.census(wire.WaitGroup("task", MARKUP, 1, 20_000, "lock", stack=stack, made=stack, **lock))
    return story.model.report(0)


@pytest.mark.parametrize("width", [1200, 380])
@pytest.mark.slow
def test_the_page_leads_with_the_line_and_draws_one_time_axis(browse, width):
    page = browse(replayed(FIXTURES / "format1-node.rec"), width)
    assert page["sections"] == ["verdict", "loop", "sites", "findings", "profile", "routes", "waits", "stalls"]
    ((line, bottom),) = page["lineToFix"]
    assert (line, bottom < 500) == ("shop.js:6 in fetchRates", True)
    assert "execFileSync" in page["blamed"][0]
    assert {"Lag", "ELU", "CPU", "Memory", "Heap", "Handles"} <= set(page["lanes"])
    assert len(page["axes"]) == 1
    assert page["stalls"][0] > 1000
    assert page["bars"] > 10
    assert "the timers phase" in page["text"]
    assert (page["fetches"], page["overflow"], "script" in page["tags"]) == (0, 0, False)


@pytest.mark.slow
def test_markup_stays_text_in_the_browser(browse):
    page = browse(marked_up())
    assert {"profile", "routes", "waits"} <= set(page["sections"])
    assert "img" not in page["tags"]
    assert page["text"].count('</style></pre>"><img src=x>{{7*7}};\\n\\x1b[2J') >= 6


@pytest.mark.parametrize("width", [1200, 380])
@pytest.mark.slow
def test_the_page_has_the_profile_the_routes_and_the_waits(browse, width):
    page = browse(stuck_shop(busy_shop()).model.report(0), width)
    for words in ("total += weight(item)", "Flame graph", "GET /cart", "rates.py:10 in rates", "leak"):
        assert words in page["text"]
    assert (page["fetches"], page["overflow"]) == (0, 0)


def test_markup_stays_text_in_text_and_folded_stacks():
    assert "\x1b" not in render(".txt", marked_up())
    (line,) = render(".folded", marked_up()).splitlines()
    assert line.isprintable()
    assert line.count(";") == 1
    assert line.endswith(":1) 300")


def test_the_summary_has_the_profile_the_routes_and_the_waits():
    text = render(".txt", stuck_shop(busy_shop()).model.report(0))
    assert "61%  rank.py:12 in score (GET /rank)" in text
    assert "GET /cart: 90 requests, p50 12 ms, p99 12 ms" in text
    assert "5 tasks on lock at rates.py:9 in rates (GET /rates), longest 12.0 s: stuck" in text
    assert "100,000 tasks on queue at jobs.py:8 in work" in text


def test_the_verdict_fits_the_run():
    assert "No event loop was measured" in render(".html", Model(Settings(), START).report(0))
    story = Story()
    story.steady(2)
    assert "● OK" in render(".html", story.model.report(0))
    story.steady(5, elu=0.99)
    assert "TROUBLE (overloaded)" in render(".html", story.model.report(0))


def test_under_a_hang_the_line_to_look_at_is_not_that_of_a_stall():
    story = Story()
    story.stall(300)
    page = render(".html", stuck_shop(story).model.report(0))
    lead = re.search(r'<section id="verdict".*?</section>', page, re.DOTALL)[0]
    assert ("<code>rates.py:9 in rates</code>" in lead, "views.py" in lead) == (True, False)


def test_folded_stacks_are_outermost_first_and_add_up_to_the_blocked_time():
    story = Story()
    inner, outer = frame("/srv/app/db.py", 3, "query"), frame()
    story.stall(200, (inner, outer))
    story.stall(100, (inner, outer))
    story.stall(400, (outer,), cpu_share=1)
    story.silence(500, stopped=1)
    story.beat((510, 0))
    story.steady(0.1)
    assert render(".folded", story.model.report(0)).splitlines() == [
        "blocking-call;handler (/srv/app/views.py:10);query (/srv/app/db.py:3) 300",
        "cpu;handler (/srv/app/views.py:10) 400",
    ]
