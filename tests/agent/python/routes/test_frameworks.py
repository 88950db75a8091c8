"""Every Python server and framework, with the real package."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.frameworks import needs
from tests.support.processes import (
    RawReader,
    looptop,
    marked_line,
    wait_until,
    watch,
    with_agent_importable,
    write_program,
)
from tests.support.python_web import SECRET, WEB, ask, counts, latencies, outcomes, until_blocked, until_counted

pytestmark = pytest.mark.slow
pytest_plugins = ["tests.support.python_web"]

CASES = [
    pytest.param("fastapi", "uvicorn", "/shop/orders/{id}", marks=pytest.mark.quick),
    ("fastapi", "granian", "/shop/orders/{id}"),
    ("starlette", "granian-trio", "/{shop}/orders/{id}"),
    ("starlette", "hypercorn", "/{shop}/orders/{id}"),
    ("django", "daphne", "/shop/orders/<str:id>"),
    ("litestar", "uvicorn", "/shop/orders/{id}"),
    ("quart", "hypercorn", "/shop/orders/<id>"),
    ("aiohttp", "own", "/shop/orders/{id}"),
    ("sanic", "own", "/shop/orders/<id>"),
    ("sanic", "uvicorn", "/shop/orders/<id>"),
    ("tornado", "own", r"/shop/orders/(\w+)"),
    ("starlette", "hypercorn-trio", "/{shop}/orders/{id}"),
    ("flask", "own", "/shop/orders/<id>"),
    ("flask", "gunicorn", "/shop/orders/<id>"),
    ("django_wsgi", "gunicorn", "/shop/orders/<id>"),
]
TRACED = [case for case in CASES[1:] if case[0] in ("django", "aiohttp", "tornado")]
TRACED += [("fastapi", "httptools", "/shop/orders/{id}")]
PATHS = [f"/ping?key={SECRET}", f"/missing/{SECRET}", "/fail"]


def check_routes(service, reader, connection, server, template):
    """Gives the answers."""
    answers = [ask(connection, path) for path in PATHS]
    route = f"GET {template}"
    blocker = service.begin(f"/shop/orders/{SECRET}")
    sample = until_blocked(reader)
    service.begin("/ping").recv(1)
    blocker.recv(1)
    assert sample["route"] == route
    assert "follow" not in sample.get("task", "")
    delayed = reader.until("delayed", lambda message: message["since"] == sample["since"])
    assert dict(delayed["routes"]).get(route) == 1
    assert until_counted(reader, 5) == {route: 1, "GET /ping": 2, "GET (no route)": 1, "GET /fail": 1}
    assert latencies(reader, route)[0] >= 300
    assert outcomes(reader, "GET /fail") == {"failed": 1, "abandoned": 0}
    for healthy in route, "GET /ping", "GET (no route)":
        assert outcomes(reader, healthy) == {"failed": 0, "abandoned": 0}
    if "granian" not in server:  # which hides its sockets
        assert dict(delayed["routes"]).get("GET /ping") == 1
        assert latencies(reader, "GET /ping")[-1] > 20
    assert SECRET not in json.dumps(reader.seen)
    return answers


@pytest.mark.parametrize(("app", "server", "template"), CASES)
def test_routes_are_named_after_an_attach_and_under_run_and_answers_stay_the_same(serve, app, server, template):
    service = serve(app, server)
    connection = service.connect()
    bare = [ask(connection, path) for path in PATHS]
    assert [answer[0] for answer in bare] == [200, 404, 500]
    ask(connection, "/ping")  # it is open before the agent comes
    assert check_routes(service, service.read(), connection, server, template) == bare

    service = serve(app, server, run=[])
    assert check_routes(service, service.read("auto"), service.connect(), server, template) == bare


@pytest.mark.parametrize(("app", "server", "template"), CASES[1:12])
def test_a_call_that_holds_the_gil_in_a_handler_has_its_line_and_its_route(serve, tmp_path, app, server, template):
    """Only py-spy sees it, and py-spy's stack has the agent's wrappers in it."""
    service = serve(app, server, run=["--report", report := tmp_path / "report.json"], HOLDS_GIL="1")
    service.read("auto")
    service.begin("/shop/orders/1").recv(1)
    service.process.terminate()
    service.process.wait()
    if "not permitted" in (text := report.read_text()):
        pytest.skip("privilege: py-spy may not read other processes here")
    stalls = (stall for loop in json.loads(text)["loops"] for stall in loop["stalls"] if not stall["startup"])
    stall = max(stalls, key=lambda each: each["duration_ms"])
    blamed = stall["site"]["line"], stall["certainty"], stall["route"]
    assert blamed == (marked_line(WEB / "handlers.py", "holds"), "live", f"GET {template}")


def old_granian(version):
    if not (folder := os.environ.get("LOOPTOP_TEST_OLD_GRANIANS")):
        pytest.skip(f"LOOPTOP_TEST_OLD_GRANIANS names no folder with granian {version}")
    return f"{folder}/{version}"


@pytest.mark.parametrize("version", ["1.6", "2.8"])
def test_an_old_granian_has_routes_too(serve, version):
    service = serve("fastapi", "granian", PYTHONPATH=old_granian(version))
    check_routes(service, service.read(), service.connect(), "granian", "/shop/orders/{id}")


@pytest.mark.parametrize(
    ("app", "server"), [case[:2] for case in CASES[2:] if case[0] != "django_wsgi" and "trio" not in case[1]]
)
def test_a_client_that_leaves_a_hung_handler_is_seen_to(serve, app, server):
    service = serve(app, server)
    reader, client = service.read(), service.begin("/hang/1")
    reader.until(
        "routes", lambda message: any(row["in_flight"] and "hang" in row["route"] for row in message["routes"])
    )
    assert not counts(reader)
    client.close()
    (route,) = until_counted(reader, 1)
    assert (route.startswith("GET /hang/"), outcomes(reader, route)) == (True, {"failed": 0, "abandoned": 1})


def test_so_is_one_that_leaves_hung_middleware(serve):
    service = serve("starlette", "uvicorn")
    reader, client = service.read(), service.begin("/ping?hang")
    reader.until("routes", lambda message: any(row["in_flight"] for row in message["routes"]))
    client.close()
    assert until_counted(reader, 1) == {"(other)": 1}
    assert outcomes(reader, "(other)") == {"failed": 0, "abandoned": 1}


def test_a_test_client_is_not_taken_for_a_server_that_cannot_be_followed(tmp_path):
    pytest.importorskip("starlette")
    source = """
        from starlette.responses import Response
        from starlette.routing import Route
        route = Route("/", lambda request: Response())
        async def main():
            for _ in range(30):
                await route.handle({"type": "http", "method": "GET"}, None, lambda _: asyncio.sleep(0.05))
        run(main())
    """
    done = looptop("run", "--fail-on", "stuck", sys.executable, write_program(tmp_path, source))
    assert done.returncode == 0, done.stderr


def test_a_process_that_listens_with_robyn_loaded_is_not_ok(tmp_path):
    (tmp_path / "robyn").mkdir()
    (tmp_path / "robyn/processpool.py").touch()  # only its name is read
    source = """
        import socket, robyn.processpool
        listener = socket.create_server(("127.0.0.1", 0))
        run(asyncio.sleep(1.5))
    """
    assert "requests reach a Robyn app" in looptop("run", sys.executable, write_program(tmp_path, source)).stderr


def test_a_server_that_was_followed_is_not_said_otherwise_by_a_later_loop(tmp_path):
    pytest.importorskip("starlette")
    source = """
        import socket, uvicorn
        from starlette.responses import Response
        from starlette.routing import Route
        route, listener = Route("/", lambda request: Response()), socket.create_server(("127.0.0.1", 0))
        async def main():
            server = uvicorn.Server(uvicorn.Config(route, lifespan="off", log_level="error"))
            serving = asyncio.create_task(server.serve([listener.dup()]))
            await asyncio.sleep(0.5)
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(b"GET / HTTP/1.0\\r\\n\\r\\n")
            await reader.read()
            await route.handle({"type": "http", "method": "GET"}, None, lambda _: asyncio.sleep(0))  # as if left alone
            server.should_exit = True
            await serving
        run(main())
    """
    done = looptop("run", "--fail-on", "stuck", sys.executable, write_program(tmp_path, source))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("app", "server", "version", "told"),
    [
        ("starlette", "granian-rust", "2.8", "starlette"),
        ("rsgi", "granian-rsgi", "2.8", "an RSGI app"),
        ("rsgi", "granian-rsgi", None, "an RSGI app"),
    ],
)
def test_a_server_that_cannot_be_followed_is_said_to_be(serve, socket_folder, app, server, version, told):
    service = serve(app, server, **({"PYTHONPATH": old_granian(version)} if version else {}))
    service.control("attach")
    with RawReader(socket_folder / f"{service.pid}.sock") as reader:
        reader.send(type="detail", level="auto")
        connection = service.connect()
        notice = next(each for each in reader if ask(connection, "/ping") and each["type"] == "unavailable")
    assert notice["feature"] == "routes"
    assert notice["reason"].startswith(f"requests reach {told} from a server that looptop cannot follow")


@pytest.mark.parametrize(("app", "server", "template"), TRACED)
def test_opentelemetry_makes_the_same_spans_beside_it(serve, app, server, template):
    needs("opentelemetry.sdk")
    service = serve(app, server, TRACED="1")

    def spans(at_least):
        names = [name for name in service.control("spans")["spans"] if "control" not in name.lower()]
        return len(names) >= at_least and names

    bare = [ask(service.connect(), path) for path in PATHS]
    bare_spans = wait_until(lambda: spans(len(PATHS)))
    assert check_routes(service, service.read(), service.connect(), server, template) == bare
    assert sorted(spans(len(PATHS))[len(PATHS) : 2 * len(PATHS)]) == sorted(bare_spans)


def test_a_request_that_tornado_hands_to_a_wsgi_app_is_said_not_to_be_followed(tmp_path):
    needs("tornado")
    needs("flask")
    source = """
        import flask
        from tornado import httpclient, httpserver, netutil, web, wsgi
        site = flask.Flask("site")
        site.get("/")(lambda: "hello")
        async def main():
            app = web.Application([(".*", web.FallbackHandler, {"fallback": wsgi.WSGIContainer(site)})])
            httpserver.HTTPServer(app).add_sockets(sockets := netutil.bind_sockets(0, "127.0.0.1"))
            while not hasattr(web.RequestHandler._execute, "__wrapped__"):
                await asyncio.sleep(0.02)
            await httpclient.AsyncHTTPClient().fetch("http://%s:%d/" % sockets[0].getsockname())
            await asyncio.sleep(1.5)
        run(main())
    """
    watched = watch(tmp_path, sys.executable, write_program(tmp_path, source))
    assert not watched.report["routes"]
    assert "requests reach flask from a server that looptop cannot follow" in watched.stderr


def test_an_answer_to_a_request_from_before_the_attach_is_no_sign_of_an_unknown_server(tmp_path):
    needs("tornado")
    source = """
        from looptop_agent.request import following
        from looptop_agent.frameworks import Frameworks
        from tornado import httpclient, httpserver, netutil, web
        class Poll(web.RequestHandler):
            async def get(self):
                Frameworks().patch_imported()
        async def main():
            app = web.Application([("/", Poll)])
            httpserver.HTTPServer(app).add_sockets(sockets := netutil.bind_sockets(0, "127.0.0.1"))
            await httpclient.AsyncHTTPClient().fetch("http://%s:%d/" % sockets[0].getsockname())
            print(following.stray_router)
        run(main())
    """
    command = [sys.executable, write_program(tmp_path, source)]
    assert subprocess.check_output(command, env=with_agent_importable(), text=True) == "None\n"
