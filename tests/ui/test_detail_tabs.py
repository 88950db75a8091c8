"""Top, Routes and Waits, over made-up events."""

import re

import pytest
from textual.containers import Horizontal

from looptop.model.events import ProcessReading
from looptop.ui.rows import fit_route
from looptop.ui.tabs.tab import Tab
from looptop.ui.widgets.flame_graph import FlameGraph
from looptop.ui.widgets.panel import Panel
from looptop.wire import messages as wire
from tests.support.shop import LOAD, busy_shop, stuck_shop
from tests.support.story import START, Story, frame
from tests.support.timed_shop import AUTHOR, repeating, timed_shop
from tests.ui.conftest import showing

SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=str)
MARKUP = "GET /[bold]x[/]\x1b[2J"


@SIZES
async def test_enter_goes_from_the_banner_to_the_hot_line(size):
    async with showing(busy_shop(), size) as user:
        await user.sees("OVERLOADED", "rank.py:12")
        await user.press("enter")
        await user.sees("Top by line", "61%", "GET /rank", "total += weight(item)", "4% unattributed")
        assert user.feed.detail_wanted == ("profile",)


async def test_a_frame_that_comes_while_a_tab_is_being_built_leaves_no_panel_blank():
    class Early(Panel):
        def draw(self, view, width, height):
            return []

        def on_mount(self):
            tab.show(self.app.view, at_once=True)

    class Nested(Tab):
        def compose(self):
            yield from (Early(), Horizontal(late))

    late, tab = FlameGraph(), Nested()
    async with showing(busy_shop()) as user:
        await user.app.mount(tab)
        tab.show(user.app.view, at_once=True)
        assert late.view is not None


async def test_top_groups_and_filters():
    async with showing(busy_shop()) as user:
        await user.press("3", "g", "g")
        await user.sees("Top by entry")
        await user.press("g", "g")
        await user.sees("Top by package", "starlette")
        await user.press("g", "slash", *"cart", "enter")
        await user.sees("filter: cart", "cart.py:40")
        assert "61%" not in user.text.partition("Top by")[2]


@SIZES
async def test_the_flame_graph_is_walked_and_zoomed(size):
    async with showing(busy_shop(), size) as user:
        await user.press("3", "f")
        await user.sees("handler 61%", "score 61%  rank.py", "load 22%")
        await user.click("load")
        await user.press("enter")
        await user.until(lambda: "score" not in user.text.partition("Flame")[2])
        await user.press("escape", "up", "down")
        await user.until(lambda: "score" in user.text.partition("Flame")[2])


@pytest.mark.parametrize(
    ("route", "shown"),
    [
        ("GET /api/v1/customers/{id}/invoices",) * 2,
        ("POST /api/v1/organisations/{organisation}/projects/{id}/export", "POST …/projects/{id}/export"),
    ],
)
async def test_a_long_route_takes_the_room_of_other_columns_and_then_loses_its_start(route, shown):
    async with showing(busy_shop(route=route), (80, 24)) as user:
        await user.press("4")
        await user.sees("Routes by loop time", f"{shown} ")


@pytest.mark.parametrize("tab", ["1", "2", "5"])
async def test_a_narrow_list_of_stalls_or_waits_has_room_for_the_route(tab):
    story, route = Story(), "GET /api/v1/subscriptions/{id}"
    for lag in range(10, 300, 10):
        story.sample(lag, (frame(function="renew_subscription"),), route=route)
    story.end_stall(300)
    async with showing(stuck_shop(story, route), (80, 24)) as user:
        await user.press(tab)
        await user.until(lambda: re.search(r"\.py:\d+ .* GET [^ ]*/subscriptions/{id} *│", user.text))


async def test_long_lines_and_kinds_of_wait_leave_a_route_its_room():
    story, routes = Story(), (wire.RouteRequests("GET /customers/*", 5),)
    pooled = (frame("/srv/app/recommendations_for_returning_customers.py", 412),)
    story.census(
        wire.WaitGroup("task", "AsyncConnectionPool.getconn", 5, 900, stack=pooled, routes=routes),
        wire.WaitGroup("task", "Lock", 5, 12_000, "lock", stack=(LOAD,), unchanged=12_000, holders=()),
    )
    async with showing(story, (80, 24)) as user:
        await user.press("5")
        await user.sees("Waits by", "…:412")
        assert re.search(r"…:412 .* GET /customers/\* *│", user.text)


def test_a_shortened_route_keeps_a_word_of_its_path():
    assert fit_route("GET /subscriptions/{id}", 14) == "GET /subscrip…"
    assert fit_route("GET /subscriptions/{id}/tax", 14) == "GET …/{id}/tax"


async def test_a_long_file_name_is_cut_before_its_line_number():
    story = Story()
    story.profile(((frame("/srv/app/recommendations_for_returning_customers.py", 412),), 500), seconds=3)
    async with showing(story, (80, 24)) as user:
        await user.press("3")
        await user.sees("Top by line", "…:412")


async def test_the_gravest_wait_comes_first():
    async with showing(stuck_shop(), (80, 24)) as user:
        await user.press("5")
        await user.sees("▌■ STUCK", " ▲ LEAK")


async def test_a_routes_pane_lists_only_the_stalls_of_its_span():
    story = Story()
    for lag in range(10, 300, 10):
        story.sample(lag, (LOAD,), route="GET /cart")
    story.end_stall(300)
    story.steady(11)
    story.requests(wire.RouteCounts("GET /cart", 9, 0, ((12.0, 9),), failed=0, abandoned=0))
    async with showing(story, (160, 45)) as user:
        await user.press("4")
        await user.sees("GET /cart · 10 s", "Latency")
        assert "Its stalls" not in user.text
        await user.press("h")
        await user.sees("GET /cart · whole run", "Its stalls")


@SIZES
async def test_a_route_opens_with_its_own_profile(size):
    async with showing(busy_shop(route=MARKUP), size) as user:
        await user.press("4")
        await user.sees("Routes by loop time", r"GET /[bold]x[/]\x1b", "GET /cart")
        await user.press("down", "enter")
        await user.sees("90 requests", "Its busy time", "cart.py:40 in load")


@SIZES
async def test_enter_goes_from_a_calm_banner_to_the_slowest_routes_parts(size):
    async with showing(timed_shop(), size) as user:
        await user.sees("● OK", "Slowest: GET /feed, 400 ms: 75%", "db.py:12")
        await user.press("enter")
        await user.sees("Where its 400 ms go", "query (asyncpg)", "300 ms", "from feed.py:31 in feed", "sleep")
        await user.press("o")
        await user.sees("Routes by latency", "░░░░░░", "░ await")


async def test_enter_goes_from_an_n_plus_one_to_its_route():
    story = Story()
    story.requests(wire.RouteCounts("GET /busy", 900, 0, ((2.0, 900),), failed=0, abandoned=0))
    repeating(story)
    async with showing(story, (80, 24)) as user:
        await user.sees("N-PLUS-ONE", "feed.py:31")
        await user.press("enter")
        await user.sees("query (asyncpg) ×25")


async def test_top_has_the_cpu_time_of_a_requests_thread():
    story = Story()
    heavy = wire.RouteCounts(
        "GET /pdf", 2, 0, ((400.0, 2),), failed=0, abandoned=0, spent=(wire.Spent(400, 0, 800, 700),)
    )
    story.requests(heavy, parts=(wire.Part("thread", stack=(AUTHOR,)),), look_every=20)
    async with showing(story, (160, 45)) as user:
        await user.press("3")
        await user.sees("threads 700 ms", "db.py:12", "GET /pdf", "in a thread")


@SIZES
async def test_routes_show_how_their_requests_ended(size):
    story = Story()
    story.requests(
        wire.RouteCounts("POST /orders/{id}", 40, 0, ((30.0, 30),), failed=10, abandoned=0),
        wire.RouteCounts("GET /rare", 1000, 0, ((2.0, 1000),), failed=1, abandoned=0),
        wire.RouteCounts("GET /well", 90, 0, ((12.0, 90),), failed=0, abandoned=0),
    )
    async with showing(story, size) as user:
        await user.press("4")
        await user.sees("GET /well", "p99")
        assert cells_under("failed", user.text) == {"POST /orders/{id}": "25%", "GET /rare": "<1%", "GET /well": "0"}
        assert "aband." not in user.text.partition("Detail")[0]
        story.requests(wire.RouteCounts("GET /gone", 4, failed=0, abandoned=4))
        await user.sees("GET /gone", "p99")
        assert cells_under("aband.", user.text)["GET /gone"] == "100%"
        await user.press("slash", *"POST", "enter", "enter")
        await user.sees("30 ok, 10 failed, 0 abandoned")


async def test_outcomes_that_an_older_agent_does_not_send_are_not_zero():
    async with showing(busy_shop(), (80, 24)) as user:
        await user.press("4")
        await user.sees("GET /cart")
        assert set(cells_under("failed", user.text).values()) == {"–"}


def cells_under(heading, screen):
    """By route."""
    header, *rows = screen[screen.index("Routes by") :].partition("╰")[0].split("\n")[1:]
    end = header.index(heading) + len(heading)
    return {found[0]: row[:end].split()[-1] for row in rows if (found := re.search(r"(GET|POST) \S+", row))}


@SIZES
async def test_enter_goes_from_the_banner_to_the_stuck_lock_and_its_holder(size):
    story = stuck_shop()
    async with showing(story, size) as user:
        await user.sees("STUCK", "rates.py:9")
        await user.press("enter")
        await user.sees("Waits by trouble", "LEAK", "5 tasks on lock", "rates.py:10")
        story.census()
        await user.sees("● OK")
        await user.until(lambda: "LEAK" not in user.text)
        await user.press("h")
        await user.sees("past trouble", "LEAK")


async def test_before_shows_the_change():
    story = busy_shop()
    async with showing(story) as user:
        await user.press("3", "B")
        story.profile(((LOAD,), 900), seconds=12)
        await user.sees(" was ", "100%", "22%")


async def test_what_is_not_measured_says_why():
    story = Story()
    story.steady(1)
    story.say(wire.Unavailable(42, "waits", "gevent lists no greenlets"))
    async with showing(story) as user:
        await user.press("5")
        await user.sees("gevent lists no greenlets")
        assert "0 waiting" not in user.text


async def test_an_agents_failure_is_not_taken_for_an_empty_tab():
    story = Story()
    story.steady(1)
    for feature in ("profile", "routes", "waits", "agent"):
        story.say(wire.Unavailable(42, feature, f"its {feature} broke", failed=True))
    async with showing(story, (80, 24)) as user:
        for key, feature in (("3", "profile"), ("f", "profile"), ("4", "routes"), ("5", "waits")):
            await user.press(key)
            await user.sees(f"not measured, because its {feature} broke.", "its agent broke")
            assert not any(claim in user.text for claim in ("No samples", "No HTTP", "0 routes", "Counting"))


async def test_an_agents_failure_is_shown_below_the_figures_that_still_come():
    story = busy_shop()
    for feature in ("profile", "routes"):
        story.say(wire.Unavailable(42, feature, f"its {feature} broke", failed=True))
    async with showing(story, (80, 24)) as user:
        await user.press("4")
        await user.sees("GET /cart", "Routes may be incomplete, because its routes broke.", "its profile broke")
        await user.press("3")
        await user.sees("61%", "Busy time may be incomplete")
        await user.press("f")
        await user.sees("Flame graph ·", "handler", "Busy time may be incomplete")


async def test_the_site_is_whole_in_a_tiny_terminal():
    story = Story()
    story.steady(1)
    story.stall(300)
    async with showing(story, (60, 15)) as user:
        await user.sees("views.py:10")
        await user.press("2")
        await user.until(lambda: "views.py:10" in user.text.partition("Sites by")[2])


async def test_the_banner_does_not_say_ok_where_waits_are_not_measured():
    story = Story()
    story.say(wire.Unavailable(42, "waits", "it keeps no list"))
    story.steady(1)
    async with showing(story, (80, 24)) as user:
        await user.sees("ON TIME", "Not measured: waits.")
        assert "● OK" not in user.text


async def test_the_banner_the_table_and_the_detail_show_the_same_census():
    def leaking(count):
        return wire.WaitGroup("task", "Event.wait", count, story.now - START, stack=(LOAD,))

    story = Story()
    for second in range(1, 9):
        story.census(leaking(100 * second))
    async with showing(story) as user:
        await user.press("5")
        await user.sees("Waits by")
        story.now += 20  # too soon for any panel's own turn to be drawn
        story.say(wire.Waits(story.tid, story.now, (leaking(837),)))
        await user.sees("837 tasks (", " 837 waiting", "837 tasks on")
        assert "800" not in user.text


@SIZES
async def test_a_backlog_and_memory_are_shown_with_their_trends(size):
    story, feeder = Story(), wire.Frame("/srv/app/broadcast_to_all_players.py", 31, "tick")
    for second in range(1, 9):
        story.census(wire.WaitGroup("buffer", "Client connection", 1, 0, stack=(feeder,), size=18 * second * 2**20))
        story.model.apply(ProcessReading(story.source, story.now, 1, (80 + 18 * second) * 2**20, 1, 0))
    async with showing(story, size) as user:
        await user.sees("BACKLOG", "CPU 100%", "RSS 224 MB", " +18 MB/s")
        await user.press("enter")
        await user.sees("144 MB piled up", "144 MB   +18 MB/s", "longest", "Fed by")


async def test_changing_tabs_reuses_the_key_bars_widgets():
    async with showing(stuck_shop()) as user:
        await user.sees("z Zoom")
        before = set(user.app.query("FooterKey"))
        await user.press("5")
        await user.sees("/ Filter")
        await user.press("1")
        await user.until(lambda: re.search(r"B Before  t Theme +\? Help  q Quit", user.text))
        assert before <= set(user.app.query("FooterKey"))
