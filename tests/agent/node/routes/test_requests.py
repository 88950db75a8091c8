"""How the Node.js agent follows requests, whatever the router."""

import itertools
import signal
import socket
import string

import pytest

from tests.support.node import node
from tests.support.node_service import service
from tests.support.processes import wait_until

__all__ = ["node", "service"]
pytestmark = pytest.mark.slow

APP = """
const fs = require("node:fs");
const held = [];
const pages = ["/hold", "/slow", "/block", "/upload", "/gate", "/ping", "/a", "/crash", "/late", "/stream"];
function block() {
  spin(300); // blame
}
const routes = {
  hold: (_, response) => held.push(response),
  slow: (_, response) => setTimeout(() => response.end(), 300),
  block: (_, response) => response.end(block()),
  upload: (request, response) => request.resume().on("end", () => response.end(block())),
  after(_, response) {
    response.end();
    setTimeout(() => console.log(block()), 100);
  },
  crash: (_, response) => response.writeHead(503).end(),
  late: (request, response) => request.socket.on("close", () => console.log(response.end("too late") && "left")),
  stream: (_, response) => response.write("begun"),
  gate(_, response) {
    fs.writeSync(1, "blocked\\n");
    spin(100);
    while (!fs.existsSync(`${__filename}.go`));
    response.end();
  },
};
const server = require("node:http").createServer({ maxHeaderSize: 100_000 }, (request, response) =>
  (routes[request.url.split("/")[1]] ?? (() => response.end()))(request, response));
server.on("upgrade", (_, socket) => socket.write("HTTP/1.1 101 Switching Protocols\\r\\n\\r\\n"));
process.on("SIGUSR2", () => console.log(block()));
serve(server);
"""


def in_flight(route, count):
    return lambda message: any((each.route, each.in_flight) == (route, count) for each in message.routes)


def flood(server, count, before=None):
    """Pipelined, which is far quicker than 1,000 a second on any machine."""
    with socket.create_connection(("127.0.0.1", server.port)) as client, client.makefile("rb") as lines:
        for _ in range(count // 100):
            paths = [before or "/ping", *["/ping"] * 99]
            client.sendall("".join(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n" for path in paths).encode())
            answers = (line for line in lines if line.startswith(b"HTTP/"))
            assert len(list(itertools.islice(answers, 100))) == 100


def flood_until_sampled(server):
    """Returns how many requests it sent."""
    sent = 0
    while not any(message.estimated for message in server.said("routes")):
        sent += 10_000
        assert sent < 500_000
        flood(server, 10_000)
    return sent


@pytest.mark.quick
def test_a_stall_delays_those_in_flight_and_those_that_arrive_in_it(service):
    server = service(APP)
    server.get("/earlier")
    server.send("/hold")
    server.until("routes", in_flight("GET /hold", 1))
    go = server.script.with_suffix(".js.go")

    def stall():
        go.unlink(missing_ok=True)
        server.lines.clear()
        gate = server.send("/gate")
        assert server.process.stdout.readline() == "blocked\n"
        waiting = [server.send("/ping") for _ in range(3)]
        go.touch()
        for client in [gate, *waiting]:
            client.getresponse().read()
        delayed = server.until("delayed", lambda message: any(each.route == "GET /gate" for each in message.routes))
        counts = {each.route: each.requests for each in delayed.routes}
        return counts == {"GET /gate": 1, "GET /hold": 1, "GET /ping": 3} and delayed

    delayed = wait_until(stall)  # on a busy machine, the agent may stop looking before Node has read them all
    assert (delayed.since, delayed.at) in {(sample.since, sample.at) for sample in server.said("sample")}


def test_work_outside_a_request_has_no_route_whatever_is_in_flight(service):
    server = service(APP)
    server.send("/hold")
    server.until("routes", in_flight("GET /hold", 1))
    server.get("/after")
    server.process.stdout.readline()
    server.process.send_signal(signal.SIGUSR2)
    server.process.stdout.readline()
    server.finish()
    assert server.routes_at("blame") == {None}


def test_a_body_that_comes_later_keeps_its_route(service):
    server = service(APP)
    client = server.send("/upload", "POST", headers={"Content-Length": "2"})
    server.until("routes", in_flight("POST /upload", 1))
    client.send(b"{}")
    client.getresponse().read()
    server.finish()
    assert server.routes_at("blame") == {"POST /upload"}


def test_a_client_that_hangs_up_is_counted_but_has_no_latency(service):
    server = service(APP)
    client = server.send("/hold")
    server.until("routes", in_flight("GET /hold", 1))
    client.close()
    server.until("routes", in_flight("GET /hold", 0))
    server.get("/slow")
    server.finish()
    latencies = [
        (each.route, *pair) for said in server.said("routes") for each in said.routes for pair in each.latencies
    ]
    ((route, ms, count),) = latencies
    assert (route, count) == ("GET /slow", 1)
    assert ms >= 290
    assert ms == float(f"{ms:.2g}")
    assert server.counts() == {"GET /hold": 1, "GET /slow": 1}


def test_a_request_is_delayed_for_the_first_time_once_and_the_one_that_blocks_never(service):
    server = service(APP)
    server.send("/hold")
    server.until("routes", in_flight("GET /hold", 1))
    for _ in range(3):
        server.get("/block")
        server.next_beats()
    server.finish()
    stalls = [each for each in server.said("delayed") if "GET /block" in [route.route for route in each.routes]]
    assert [{each.route: each.requests for each in stall.routes} for stall in stalls] == [
        {"GET /block": 1, "GET /hold": 1}
    ] * 3
    first = [(each.route, each.requests) for stall in server.said("delayed") for each in stall.first]
    assert first == [("GET /hold", 1)]


def test_outcomes(service):
    server = service(APP)
    server.get("/ping")
    server.get("/crash")
    late, stream = server.send("/late"), server.send("/stream")
    stream.getresponse().close()
    server.until("routes", in_flight("GET /late", 1))
    late.close()
    stream.close()
    assert server.process.stdout.readline() == "left\n"
    wait_until(lambda: len(server.counts()) == 4)
    ended = [each for message in server.said("routes") for each in message.routes if each.requests]
    assert {each.route: (each.failed, each.abandoned) for each in ended} == {
        "GET /ping": (0, 0),
        "GET /crash": (1, 0),
        "GET /late": (0, 1),
        "GET /stream": (0, 0),
    }


def test_an_answer_that_the_app_cuts_off_has_failed_unless_the_server_is_closing(service):
    server = service("""
        const server = require("node:http").createServer((request, response) => {
          response.write("begun", () => {
            if (request.url === "/throws") request.socket.destroy(); // as Express's last error handler does
            if (request.url === "/closes") server.close().closeAllConnections();
            console.log(request.url === "/resets" ? "held" : "cut");
          });
        });
        serve(server);
    """)
    for path in ("/throws", "/resets", "/closes"):
        client = server.send(path)
        if server.process.stdout.readline() == "held\n":
            client.close()  # with bytes unread, so the kernel resets the connection
        wait_until(lambda path=path: f"GET {path}" in server.counts())
    assert server.outcomes() == {("GET /throws", "failed"): 1, ("GET /resets", "ok"): 1, ("GET /closes", "ok"): 1}


def test_other_bytes_on_its_connection_do_not_pass_for_a_requests_answer(service):
    server = service(APP)
    asked = {
        "POST /hold": "POST /hold HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 0\r\n",
        "POST /late": "POST /late HTTP/1.1\r\nContent-Length: 20\r\n",  # Node sends a 400 when the upload breaks off
        "GET /ping": "GET /stream HTTP/1.1\r\nHost: test\r\n\r\nGET /ping HTTP/1.1\r\n",
    }
    for route, text in asked.items():
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(f"{text}Host: test\r\n\r\n".encode())
            server.until("routes", in_flight(route, 1))
    wait_until(lambda: len(server.counts()) == 4)
    assert server.outcomes() == {("GET /stream", "ok"): 1} | {(route, "abandoned"): 1 for route in asked}


def test_a_request_that_has_ended_is_not_found_again_while_its_connection_closes(service):
    server = service("""
        const { Requests } = require(AGENT + "/probes/routes/requests");
        serve((request) => {
          request.socket.destroy();
          // What a heartbeat does if it comes in this turn of the loop, while Node still lists the socket.
          Array.from(Requests.active.walk(() => {}));
          Array.from(Requests.active.adapters[0].adopt());
          console.log("closed");
        });
    """)
    server.send("/")
    assert server.process.stdout.readline() == "closed\n"
    server.finish()
    assert server.counts() == {"GET /": 1}


def test_odd_requests_leave_the_routes_few_and_plain(service):
    words = ["w" + "".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=2)][:300]
    server = service(f"{APP} const words = {words};")
    for path in ["/" + "b" * 65_000, "/Hunter2", "http://hunter2/a", "/", "/a?hunter2", "/a/hunter2" * 9]:
        server.get(path)
    server.get("/a", "PROPFIND")
    assert server.send("/live", headers={"Connection": "Upgrade", "Upgrade": "websocket"}).getresponse().status == 101
    for word in words:
        server.get(f"/{word}")
    server.finish()
    counts = server.counts()
    expected = {"GET /*": 3, "GET /": 1, "GET /a": 1, "GET " + "/a/*" * 4: 1, "OTHER /a": 1, "(other)": 105}
    assert {route: counts[route] for route in expected} == expected
    assert len(counts) == 201
    assert not any(b"unter2" in line for line in server.lines)


def test_sampling_takes_none_of_the_apps_random_numbers(service):
    counting = "let draws = 0; Math.random = () => ++draws && 0.5; routes.a = (_, answer) => answer.end(`${draws}`);"
    server = service(APP + counting)
    for client in [server.send("/slow") for _ in range(8)]:
        client.getresponse()
    flood_until_sampled(server)
    assert server.get("/a")[2] == b"0"


def test_a_flood_is_counted_by_a_sample_and_then_every_request_is_followed_again(service):
    server = service(APP)
    sent = flood_until_sampled(server)
    server.next_census()
    server.get("/block")
    server.finish()
    # Only the few after the last one that was picked are missing.
    assert sent * 0.9 < server.counts()["GET /ping"] <= sent
    assert all(message.followed < 1 for message in server.said("routes") if message.estimated)
    assert server.counts()["GET /block"] == 1
    assert (server.said("routes")[-1].estimated, server.said("routes")[-1].followed) == (False, 1)
    assert server.routes_at("blame") == {"GET /block"}


def test_a_stall_in_a_flood_has_its_route_and_its_request_counts_as_one(service):
    server = service(APP)
    flood(server, 20_000)
    flood(server, 100, before="/block")
    server.finish()
    assert server.routes_at("blame") == {"GET /block"}
    blocked = [each.requests for stall in server.said("delayed") for each in stall.routes if each.route == "GET /block"]
    assert blocked == [1]


@pytest.mark.quick
def test_a_flush_brings_the_counts_of_a_loop_that_is_stuck(service):
    server = service("""
        serve((request, response) => {
          if (request.url === "/ping") return response.end();
          require("node:fs").writeSync(1, "stuck\\n");
          for (;;);
        });
    """)
    server.get("/ping")
    server.until("routes")
    server.get("/ping")
    server.send("/stuck")
    assert server.process.stdout.readline() == "stuck\n"
    wait_until(lambda: server.flush() and server.counts() == {"GET /ping": 2})


def test_a_server_that_falls_quiet_sends_its_counts_before_the_next_second(service):
    server = service(APP)

    def is_prompt():
        reports = len(server.said("routes"))
        server.get("/ping")
        latest = wait_until(lambda: server.said("routes")[reports:])[0]
        return latest.at - latest.since < 900

    wait_until(is_prompt)


def test_with_full_detail_a_flood_is_counted_exactly(service):
    server = service(APP, level="full")
    flood(server, 10_000)
    server.finish()
    assert server.counts() == {"GET /ping": 10_000}
    assert not any(message.estimated for message in server.said("routes"))


def test_a_websocket_that_is_given_a_response_is_no_request(service):
    server = service("""
        const http = require("node:http");
        serve(http.createServer().on("upgrade", (request, socket) => {
          new http.ServerResponse(request).assignSocket(socket); // as @fastify/websocket does
          socket.resume().write("HTTP/1.1 101 Switching Protocols\\r\\n\\r\\n");
        }));
    """)
    server.send("/chat", headers={"Connection": "Upgrade", "Upgrade": "websocket"})
    server.until_waiting(lambda group: group.on == "Client connection")
    assert [group for group in server.next_census() if group.kind == "request"] == []


def test_the_apps_own_patches_stay_out_of_its_imports(service):
    server = service(
        """
        import("node:fs").then((imported) => {
          imported.default.existsSync = (path) => imported.existsSync(path);
          serve((_, response) => response.end(String(imported.default.existsSync("/"))));
        });
        """,
        how="attach",
    )
    server.attach()
    assert server.get("/")[2] == b"true"


def test_turning_detail_off_leaves_nothing_behind(service):
    server = service("""
        const { channel } = require("node:diagnostics_channel");
        const Router = require("find-my-way");
        const watched = () => [Router.prototype.find, require("koa").prototype.createContext, setInterval, setTimeout,
          require("node:net").Socket.prototype.connect, require("node:http").Agent.prototype.addRequest];
        const traces = () => watched().filter((each) => String(each).includes("observe")).length
          + channel("http.server.request.start").hasSubscribers + channel("http.server.response.finish").hasSubscribers;
        watched();
        serve((_, response) => response.end(String(traces())));
    """)
    wait_until(lambda: server.get("/")[2] == b"8")
    server.ask_for(level="off")
    wait_until(lambda: server.get("/")[2] == b"0")


def test_a_consumer_that_a_request_wakes_is_not_that_request(service):
    server = service("""
        let wake;
        (async () => {
          for (;;) {
            const done = await new Promise((resolve) => { wake = resolve; });
            spin(300); // blame
            done();
          }
        })();
        serve(async (_, response) => response.end(await new Promise(wake)));
    """)
    server.until("waits")
    server.get("/job")
    server.get("/job")
    server.finish()
    assert server.routes_at("blame") == {None}


def test_a_request_that_is_not_followed_does_not_pass_for_an_earlier_one_on_its_connection(service):
    server = service("""
        const { prototype } = require(AGENT + "/probes/routes/following").Following;
        serve((request, response) => {
          if (request.url === "/earlier") prototype.admit = () => false;
          if (request.url === "/leak") setInterval(() => {}, 600_000);
          response.end();
        });
    """)
    client = server.connect()
    for path in ("/earlier", "/leak"):
        client.request("GET", path)
        client.getresponse().read()
    assert server.until_waiting(lambda group: group.on == "Interval").routes == ()


@pytest.mark.parametrize(("level", "after_await"), [("auto", None), ("full", "GET /order")])
def test_where_hooks_make_a_stack_overflow_fatal_they_are_used_only_if_asked_for(service, tmp_path, level, after_await):
    (tmp_path / "old.js").write_text('Object.defineProperty(process.versions, "node", { value: "20.17.0" });')
    source = """
        console.error("kResourceStore" in new (require("node:async_hooks").AsyncLocalStorage)());
        serve(async (request, response) => {
          if (request.url === "/order") spin(200); // before
          await sleep(20);
          spin(200); // after
          response.end();
        });
    """
    server = service(source, level=level, NODE_OPTIONS=f"--require {tmp_path / 'old.js'}")
    needs_hooks = server.process.stderr.readline() == "true\n"
    server.until("waits")
    server.get("/order")
    server.finish()
    assert server.routes_at("before") == {"GET /order"}
    assert server.routes_at("after") == {after_await if needs_hooks else "GET /order"}
