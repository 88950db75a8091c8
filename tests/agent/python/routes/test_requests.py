"""Whose work a stall is, what is counted, and what the agent leaves behind."""

import json
import re
import subprocess
import sys
from itertools import islice, product

import pytest
from websockets.sync.client import connect

from tests.support.processes import RawReader, wait_until, watch, with_agent_importable, write_program
from tests.support.python_web import (
    SECRET,
    ask,
    counts,
    latencies,
    of_type,
    outcomes,
    route_rows,
    until_blocked,
    until_counted,
)

pytestmark = pytest.mark.slow
pytest_plugins = ["tests.support.python_web"]


def in_flight(message):
    return {row["route"]: row["in_flight"] for row in message["routes"] if row["in_flight"]}


def test_a_stall_has_the_route_of_its_request_until_that_is_answered(serve):
    service = serve("fastapi", "uvicorn")
    reader = service.read()
    service.begin("/hang/1")
    for path, route in [
        ("/child", "GET /child"),
        ("/serialised", "GET /serialised"),
        ("/background", None),
        ("/detached", None),
    ]:
        service.begin(path)
        sample = until_blocked(reader)
        assert sample.get("route") == route, path
        delayed = reader.until("delayed", lambda message, sample=sample: message["since"] == sample["since"])
        assert dict(delayed["routes"])["GET /hang/{id}"] == 1
    until_counted(reader, 4)
    assert latencies(reader, "GET /background")[0] < 300


def test_a_greenlet_that_has_yet_to_start_is_not_taken_for_the_running_one(serve):
    service = serve("flask")
    reader = service.read()
    service.begin("/timed")
    reader.until("routes", lambda message: in_flight(message) == {"GET /timed": 1})
    service.begin("/shop/orders/7")
    assert until_blocked(reader)["route"] == "GET /shop/orders/<id>"


def test_a_greenlet_that_outlives_its_request_has_no_route(serve):
    service = serve("flask")
    reader = service.read()
    service.begin("/background")
    assert "route" not in until_blocked(reader)
    assert [message["feature"] for message in of_type(reader, "unavailable")].count("waits") == 1


@pytest.mark.parametrize(("app", "server"), [("fastapi", "uvicorn"), ("aiohttp", "own")])
def test_a_websocket_is_no_request_and_a_stream_stays_in_flight(serve, app, server):
    service = serve(app, server)
    reader = service.read()
    with connect(f"ws://127.0.0.1:{service.port}/socket", proxy=None) as websocket:
        websocket.send("hello")
        assert websocket.recv() == "hello"
        service.begin("/stream").recv(1)
        reader.until("routes", lambda message: in_flight(message) == {"GET /stream": 1})
    ask(service.connect(), "/ping")
    assert until_counted(reader, 1) == {"GET /ping": 1}
    assert not any("socket" in row["route"] for row in route_rows(reader))


@pytest.mark.parametrize(("app", "server"), [("starlette", "uvicorn"), ("aiohttp", "own")])
def test_a_request_whose_client_left_is_abandoned_and_has_no_latency(serve, app, server):
    service = serve(app, server)
    reader = service.read()
    service.begin("/shop/orders/1").close()
    (route,) = until_counted(reader, 1)
    assert route.endswith("/orders/{id}")
    assert latencies(reader, route) == []
    assert outcomes(reader, route) == {"failed": 0, "abandoned": 1}


def test_with_no_router_only_the_apps_own_words_are_kept_and_routes_are_bounded(serve):
    service = serve("asgi", "uvicorn")
    reader, connection = service.read(), service.connect()
    service.begin(f"/shop/{SECRET}")
    assert until_blocked(reader)["route"] == "GET /shop/*"
    for path in [f"/{SECRET}", "/%3Cb%3E", "/" + "a" * 60_000, "/alice/inbox", f"/api/v1/orders/7?key={SECRET}"]:
        ask(connection, path)
    ask(connection, "/api/v1/users", method=SECRET.upper())
    assert until_counted(reader, 7) == {
        "GET /shop/*": 1,
        "GET /*": 3,
        "GET /*/inbox": 1,
        "GET /api/v1/orders/*": 1,
        "OTHER /api/v1/users": 1,
    }
    for words in islice(product(["api", "v1", "orders", "users", "inbox"], repeat=4), 400):
        ask(connection, "/" + "/".join(words))
    assert until_counted(reader, 407).total() == 407
    assert len({row["route"] for row in route_rows(reader)} - {"(other)"}) == 200
    assert counts(reader)["(other)"] > 200
    assert not {SECRET, "alice"} & set(re.findall(r"\w+", json.dumps(reader.seen).lower()))


def test_a_flush_brings_the_last_counts_at_once(serve):
    service = serve("aiohttp")
    reader, connection = service.read(), service.connect()
    for _ in range(5):
        ask(connection, "/ping")
    ask(connection, "/control/pid")  # by now the server has finished with those
    reader.send(type="flush")
    reader.until("flushed")
    assert counts(reader) == {"GET /ping": 5}


def test_a_request_that_sits_through_many_stalls_is_first_delayed_by_one(serve):
    service = serve("aiohttp")
    reader = service.read()
    service.begin("/hang/1")
    reader.until("routes", lambda message: in_flight(message).get("GET /hang/{id}"))
    for _ in range(3):
        service.begin("/shop/orders/1")
        since = until_blocked(reader)["since"]
        delayed = reader.until("delayed", lambda message, since=since: message["since"] == since)
        assert dict(delayed["routes"])["GET /hang/{id}"] == 1
    assert sum(dict(each["first"]).get("GET /hang/{id}", 0) for each in of_type(reader, "delayed")) == 1


# It calls uvicorn's request cycle itself, so that the rate does not depend on a client.
DIRECT = """
    import looptop_agent
    from starlette.applications import Starlette
    from starlette.routing import Route
    from starlette.responses import Response
    from uvicorn.protocols.http.h11_impl import RequestResponseCycle as Cycle
    async def nothing(*_): pass
    async def ping(request): return Response()
    app = Starlette(routes=[Route("/a", ping), Route("/b", ping)])
    async def request(path):
        cycle = Cycle.__new__(Cycle)
        cycle.scope = {"type": "http", "method": "GET", "path": path, "headers": []}
        cycle.send = cycle.receive = nothing
        cycle.disconnected = False
        cycle.response_started = cycle.response_complete = True
        await cycle.run_asgi(app)
    def patched():
        return [hasattr(method, "__wrapped__") for method in (Cycle.run_asgi, Route.handle)]
    async def main():
        looptop_agent.start()
        while order := await asyncio.to_thread(sys.stdin.readline):
            if order == "patched\\n":
                print(patched(), flush=True)
                continue
            if order == "wrap\\n":  # as a tracing tool would
                Cycle.run_asgi = (lambda inner: lambda *arguments: inner(*arguments))(Cycle.run_asgi)
                print(flush=True)
                continue
            end, sent = time.monotonic() + float(order), 0
            while time.monotonic() < end:
                await asyncio.gather(*(request(path) for path in ["/a", "/b"] * 10))
                sent += 20
                await asyncio.sleep(0.001)
            print(sent, flush=True)
    run(main())
"""


@pytest.fixture
def direct(spawn, tmp_path, socket_folder):
    def start(before=""):
        program = write_program(tmp_path, DIRECT.replace("    async def main", f"    {before}\n    async def main"))
        process = spawn([sys.executable, program], env=with_agent_importable())

        def order(what):
            print(what, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        return process, order, RawReader(socket_folder / f"{process.pid}.sock")

    return start


@pytest.mark.parametrize("level", ["auto", "full"])
def test_counts_are_exact_in_full_and_estimated_in_auto_at_a_high_rate(direct, level):
    process, order, reader = direct()
    with reader:
        reader.send(type="threshold", ms=5000)  # after a stall, more requests are followed
        reader.send(type="detail", level=level)
        wait_until(lambda: order("patched") == "[True, True]")
        sent = 0
        while sent < 40_000:
            sent += int(order(0.5))
        process.stdin.close()
        list(reader)
    estimated = [message for message in of_type(reader, "routes") if message.get("estimated")]
    if level == "full":
        assert not estimated
        assert counts(reader) == {"GET /a": sent // 2, "GET /b": sent // 2}
    else:
        # One in each round of requests is followed, so only a round that was cut short is miscounted.
        heaviest = round(1 / min(message["followed"] for message in estimated))
        assert heaviest > 1
        assert abs(counts(reader).total() - sent) <= 2 * heaviest * len(of_type(reader, "routes"))
        assert counts(reader).keys() == {"GET /a", "GET /b"}


def test_nothing_is_patched_until_detail_is_asked_for_or_after_the_reader_has_left(direct):
    _, order, reader = direct()
    with reader:
        assert order("patched") == "[False, False]"
        reader.send(type="detail", level="auto")
        wait_until(lambda: order("patched") == "[True, True]")
    wait_until(lambda: order("patched") == "[False, False]")


def test_a_wrapper_that_another_tool_has_wrapped_stays_and_counts_nothing_twice(direct):
    process, order, reader = direct()
    with reader:
        for level, state in [("full", "[True, True]"), ("off", "[False, False]"), ("full", "[True, True]")]:
            reader.send(type="detail", level=level)
            wait_until(lambda state=state: order("patched") == state)
            order("wrap")
        sent = int(order(0.01))
        process.stdin.close()
        list(reader)
    assert counts(reader).total() == sent


def test_a_router_whose_insides_have_changed_says_so_and_gives_own_words(direct):
    _, order, reader = direct("import starlette.routing; del starlette.routing.Mount")
    with reader:
        reader.send(type="detail", level="full")
        wait_until(lambda: order("patched") == "[True, False]")
        assert until_counted(reader, int(order(0.01))).keys() == {"GET /a", "GET /b"}
    ((feature, reason),) = {(each["feature"], each["reason"]) for each in reader.seen if each.get("failed")}
    assert feature == "routes"
    assert "does not understand this version of starlette (AttributeError at frameworks/" in reason


SERVING = """
    from aiohttp import web
    async def ask(handler):
        app = web.Application()
        app.router.add_get("/job", handler)
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        while not hasattr(web.RequestHandler._handle_request, "__wrapped__"):
            await asyncio.sleep(0.02)
        reader, writer = await asyncio.open_connection(*runner.addresses[0])
        writer.write(b"GET /job HTTP/1.0\\r\\n\\r\\n")
        return reader, writer
"""


def test_a_process_that_a_handler_forks_does_not_serve_that_request(tmp_path):
    source = """
    async def work():
        await asyncio.sleep(0.3)
        spin(0.3)
        await asyncio.sleep(0.15)
    async def handler(request):
        if os.fork() == 0:
            run(work())
            os._exit(0)
        return web.Response()
    async def main():
        reader, writer = await ask(handler)
        await reader.readline()
        await asyncio.to_thread(os.wait)
    run(main())
    """
    watched = watch(tmp_path, sys.executable, write_program(tmp_path, SERVING + source))
    stalls = [stall for loop in watched.report["loops"] for stall in loop["stalls"] if stall["site"]]
    assert [stall["route"] for stall in stalls if stall["site"]["function"] == "spin"] == [None]


def test_requests_that_end_in_a_later_run_of_their_loop_are_counted(tmp_path):
    """aiohttp and Sanic stop their loop on SIGTERM, and run it again to finish the requests in flight."""
    source = """
    began, may_end = asyncio.Event(), asyncio.Event()
    async def handler(request):
        began.set()
        await may_end.wait()
        return web.Response(status=500)
    loop = asyncio.new_event_loop()
    reader, writer = loop.run_until_complete(ask(handler))
    loop.run_until_complete(began.wait())
    may_end.set()
    loop.run_until_complete(reader.read())
    """
    watched = watch(tmp_path, sys.executable, write_program(tmp_path, SERVING + source))
    (route,) = watched.report["routes"]
    assert (route["requests"], route["outcomes"]["failed"], route["in_flight"]) == (1, 1, 0)


def test_a_request_that_is_cancelled_as_the_program_ends_has_not_failed(tmp_path):
    source = """
    began, kept = asyncio.Event(), []
    async def handler(request):
        began.set()
        await asyncio.sleep(600)
    async def main():
        kept.append(await ask(handler))
        await began.wait()
    run(main())
    """
    watched = watch(tmp_path, sys.executable, write_program(tmp_path, SERVING + source))
    assert [route["requests"] for route in watched.report["routes"]] == [0]


def test_the_agents_reading_of_the_apps_source_is_not_the_apps_sync_io(tmp_path):
    source = """
        from looptop_agent.own_words import own_words
        from looptop_agent.request import following
        async def main():
            while following.trackers is None:
                await asyncio.sleep(0.02)
            own_words.mask("/")  # as for a request that has no router
            own_words.learn_some(60_000)  # as at the end of a loop
        run(main())
    """
    watched = watch(tmp_path, sys.executable, write_program(tmp_path, source), flags=["--trace-sync-io"])
    assert "sync-io" not in watched.rules


def test_the_agents_own_packages_are_no_own_words(tmp_path):
    source = """
        import looptop_agent
        looptop_agent.start()
        from looptop_agent.own_words import own_words
        own_words.mask("/")
        own_words.learn_some(60_000)
        print(own_words.mask(sys.argv[1]))
    """
    command = [sys.executable, write_program(tmp_path, source), "/transport"]
    assert subprocess.check_output(command, env=with_agent_importable(), text=True) == "/*\n"
