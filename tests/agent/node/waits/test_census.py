"""What the Node.js agent says is waiting."""

import pytest

from tests.support.node import node
from tests.support.node_service import service
from tests.support.postgres import postgres
from tests.support.processes import wait_until

__all__ = ["node", "postgres", "service"]
pytestmark = pytest.mark.slow


def on_route(route):
    return lambda group: group.kind == "request" and group.routes and group.routes[0].route == route


def ask_until_traced(server, path, route):
    """Asks again after each census, as the clients of a service would."""

    def traced():
        server.send(path)
        count = len(server.said("waits"))
        wait_until(lambda: len(server.said("waits")) > count)
        return next(
            (group for group in server.said("waits")[-1].groups if on_route(route)(group) and group.stack), None
        )

    return wait_until(traced)


def test_a_later_request_shows_the_await_at_which_each_route_stops(service):
    server = service("""
        const never = new Promise(() => {});
        const waiting = [];
        async function deep() {
          await sleep(5);
          await never; // deep
        }
        async function atOnce() {
          await new Promise((resolve) => waiting.push(resolve)); // once
        }
        async function inParallel() {
          await never; // parallel
        }
        const app = require("fastify")();
        app.get("/deep", async () => { await deep(); });
        app.get("/once", async () => { await atOnce(); });
        app.get("/parallel", async () => { await Promise.all([sleep(5), inParallel(), inParallel()]); });
        app.get("/returned", () => new Promise(() => {})); // returned
        app.ready(() => serve(app.server));
    """)
    marks = ["deep", "once", "parallel", "returned"]
    for mark in marks:
        server.send(f"/{mark}")
    server.next_census()
    for mark in marks:
        server.send(f"/{mark}")
    for mark in marks:
        group = ask_until_traced(server, f"/{mark}", f"GET /{mark}")
        assert server.points_at(group.stack, mark), (mark, group.stack)
        assert (group.category, group.connected) == ("other", group.count)
        assert group.count >= 2
        assert group.unanswered >= 1000


def test_a_query_that_hangs_has_its_route_and_its_line(service, postgres):
    source = """
        const pool = new (require("pg").Pool)({ connectionString: process.env.DATABASE, max: 50 });
        serve(require("express")().get("/orders/:id", async (_, response) => {
          const client = await pool.connect();
          response.json((await client.query("select pg_sleep(600)")).rows); // blame
        }));
    """
    server = service(source, DATABASE=postgres)
    group = ask_until_traced(server, "/orders/7", "GET /orders/:id")
    assert server.points_at(group.stack)
    assert group.on == "pg"
    assert group.unanswered >= 250


def test_streams_sleeps_uploads_and_requests_that_get_further_are_not_unanswered(service):
    server = service("""
        const port = new MessageChannel();
        const tick = () => new Promise((resolve) => port.port1.once("message", resolve));
        setInterval(() => port.port2.postMessage(0), 100);
        const routes = {
          "/events": (_, response) => response.write("data: hello\\n\\n"),
          "/sleep": async () => { await sleep(60_000); },
          "/upload": (request) => request.resume(),
          "/batch": async () => { for (;;) await tick(); },
          "/guarded": () => new Promise((_, reject) => setTimeout(() => reject(new Error()), 60_000)),
        };
        serve((request, response) => routes[request.url](request, response));
    """)
    for path in ("/events", "/sleep", "/batch", "/guarded"):
        server.send(path)
    server.send("/upload", headers={"Content-Length": "2"})
    server.until_waiting(lambda group: (group.unanswered or 0) > 4000)
    groups = {group.routes[0].route: group for group in server.said("waits")[-1].groups if group.kind == "request"}
    assert {route: group.category for route, group in groups.items() if group.unanswered is None} == {
        "GET /events": "stream",
        "GET /sleep": "sleep",
        "GET /upload": "stream",
    }
    assert 30_000 < groups["GET /sleep"].due < 57_000
    assert groups["GET /batch"].unanswered < groups["GET /guarded"].unanswered / 2


def test_an_attach_to_a_hung_process_shows_its_waits_in_the_first_census(service):
    source = """
        setInterval(function refresh() {}, 60_000);
        serve(require("express")().get("/rates/:day", () => console.log("hung")));
    """
    server = service(source, "attach")
    server.send("/rates/7")
    server.process.stdout.readline()
    server.attach()
    groups = {group.on: group for group in server.said("waits")[0].groups}
    assert on_route("GET /rates/:day")(groups["Handler"])
    assert groups["Interval"].task == "refresh"
    assert all(groups[kind].at_least for kind in ("Handler", "Interval", "Server"))
    assert not groups["Interval"].made


def test_a_full_http_agent_names_those_that_wait_and_those_that_hold(service):
    server = service("""
        const http = require("node:http");
        const agent = new http.Agent({ maxSockets: 2 });
        serve((request, response) => {
          const to = { agent, host: "127.0.0.1", port: request.socket.localPort, path: "/upstream" };
          if (request.url === "/hold") http.get(to, () => response.end()); // holder
          if (request.url === "/wait") http.get(to, () => response.end()); // blame
          if (request.url === "/upstream") response.write("never read to its end");
          if (request.url === "/ping") response.end();
        });
    """)
    server.until("waits")  # from then on, the agent sees where an outgoing request is made
    server.get("/ping")
    wait_until(lambda: "GET /ping" in server.counts())  # and it has the app's own words, by which routes are named
    server.get("/hold")
    server.get("/hold")
    for _ in range(3):
        server.send("/wait")
    group = server.until_waiting(lambda group: group.count == 3 and (group.unchanged or 0) > 900)
    assert (group.on, group.category) == ("http.Agent", "lock")
    assert on_route("GET /wait")(group)
    assert server.points_at(group.stack)
    (holder,) = group.holders
    assert server.points_at(holder.stack, "holder")
    assert (holder.count, holder.route) == (2, "GET /hold")


def test_a_socket_that_is_used_again_has_the_line_of_the_request_that_holds_it(service):
    server = service("""
        const http = require("node:http");
        const upstream = http.createServer({ keepAliveTimeout: 600_000 }, (_, response) => response.end("an answer"));
        upstream.listen(0, "127.0.0.1", async () => {
          const to = { agent: new http.Agent({ keepAlive: true }), host: "127.0.0.1", port: upstream.address().port };
          for (let i = 0; i < 5; i++) {
            await new Promise((resolve) => http.get(to, (answer) => answer.resume()).on("close", resolve));
            await sleep(1);
            await new Promise((resolve) => http.get(to, resolve)); // blame
          }
          console.log(0);
        });
    """)
    (group,) = [group for group in server.next_census() if group.on == "TCP socket"]
    assert group.count == 5
    assert server.points_at(group.made)


def test_reused_sockets_do_not_use_up_the_stacks_of_those_that_wait_for_a_full_agent(service):
    server = service("""
        const http = require("node:http");
        const upstream = http.createServer((request, response) => request.url === "/" && response.end());
        upstream.listen(0, "127.0.0.1", async () => {
          const to = { host: "127.0.0.1", port: upstream.address().port };
          const [busy, full] = [new http.Agent({ keepAlive: true }), new http.Agent({ maxSockets: 1 })];
          const ask = (done) => http.get({ ...to, agent: busy }, (answer) => answer.resume()).on("close", done);
          await Promise.all(Array.from({ length: 100 }, () => new Promise(ask)));
          await sleep(10);
          for (let i = 0; i < 100; i++) ask(() => {});
          for (let i = 0; i < 3; i++) http.get({ ...to, agent: full, path: "/hang" }); // blame
          console.log(0);
        });
    """)
    group = server.until_waiting(lambda group: group.on == "http.Agent")
    assert group.stack
    assert server.points_at(group.stack)


def test_an_http_agent_that_changes_hands_is_not_unchanged(service):
    server = service("""
        const http = require("node:http");
        const agent = new http.Agent({ maxSockets: 1 });
        serve((request, response) => {
          if (request.url === "/upstream") return setTimeout(() => response.end(), 100);
          const to = { agent, host: "127.0.0.1", port: request.socket.localPort, path: "/upstream" };
          for (let i = 0; i < 100; i++) http.get(to, (answer) => answer.resume());
        });
    """)
    server.send("/")
    group = server.until_waiting(lambda group: group.on == "http.Agent" and group.longest > 2500)
    assert group.unchanged < group.longest / 2


@pytest.mark.quick
def test_what_keeps_a_process_alive_has_its_line(service):
    server = service("""
        setInterval(() => {}, 1000); // interval
        setTimeout(() => {}, 3_600_000); // timeout
        require("node:child_process").spawn("cat"); // child
        require("node:fs").watch(__dirname); // watcher
        require("node:dgram").createSocket("udp4").bind(0, "127.0.0.1"); // udp
        setInterval(() => {}, 2000).unref();
        serve(() => {});
    """)
    groups = {group.on: group for group in server.next_census() if group.keeps_alive}
    marks = {"Interval": "interval", "Timeout": "timeout", "ChildProcess": "child", "FSWatcher": "watcher"}
    for kind, mark in (marks | {"Server": "listen", "UDP socket": "udp"}).items():
        assert server.points_at(groups[kind].made, mark), kind
        assert (groups[kind].count, groups[kind].at_least) == (1, False)
    assert groups["Interval"].due is None
    assert groups["Timeout"].due + groups["Timeout"].longest == pytest.approx(3_600_000)
    assert "Standard input" in groups


def test_leaks_are_counted_whole_at_their_line_although_few_have_a_stack(service):
    server = service("""
        const net = require("node:net");
        const sink = net.createServer().listen(0, "127.0.0.1");
        setInterval(() => {
          for (let i = 0; i < 20; i++) clearTimeout(setTimeout(function guard() {}, 600_000));
          setInterval(() => {}, 60_000); // Interval
          setTimeout(() => {}, 600_000); // Timeout
          require("node:timers/promises").setTimeout(700_000); // sleep
          net.connect(sink.address().port, "127.0.0.1"); // socket
        }, 10);
        console.log(0);
    """)
    for mark in ("Interval", "Timeout", "sleep", "socket"):
        group = server.until_waiting(lambda group, mark=mark: group.count > 250 and server.points_at(group.made, mark))
        assert group.connected == 0
        assert group.longest > 1000


def test_timers_that_serve_open_connections_are_connected(service):
    server = service("""
        const server = require("node:http").createServer((_, response) => {
          setInterval(() => {}, 60_000); // stream
          response.write("hello");
        });
        server.on("upgrade", (_, socket) => {
          setInterval(() => {}, 60_000); // upgrade
          socket.resume().on("end", () => socket.destroy());
        });
        serve(server);
    """)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    clients = [server.send("/events", headers=headers) for headers in ({}, upgrade) for _ in range(10)]

    def both_have(connected):
        intervals = [group for group in server.said("waits")[-1].groups if group.on == "Interval"]
        return [(group.count, group.connected) for group in intervals] == [(10, connected)] * 2

    server.until("waits")
    wait_until(lambda: both_have(10))
    for client in clients:
        client.close()
    wait_until(lambda: both_have(0))


def test_many_timers_are_counted_once_each_while_others_come_and_go(service):
    server = service("""
        const churn = [];
        setInterval(() => { for (let n = 0; n < 500; n++) churn[(Math.random() * 40_000) | 0].refresh(); }, 1);
        for (let i = 0; i < 40_000; i++) {
          setTimeout(() => {}, 600_000);
          churn.push(setTimeout(function moved() {}, 600_000));
        }
        console.log(0);
    """)
    groups = server.until("waits").groups
    assert sum(group.count for group in groups if group.on == "Timeout" and group.task is None) == 40_000


def test_the_census_keeps_nothing_alive_and_the_wrappers_change_nothing(service):
    source = """
        require("node:v8").setFlagsFromString("--expose-gc");
        const gc = require("node:vm").runInNewContext("gc");
        const timers = require("node:timers");
        const kept = [];
        const noted = (thing) => (kept.push(new WeakRef(thing)), thing);
        const routes = {
          "/hang"(request, response) {
            const timer = noted(setInterval(() => {}, 60_000));
            noted(request);
            noted(response).on("close", () => clearInterval(timer));
            setTimeout(idle, 600_000);
            (async () => { await noted(new Promise(() => {})); })();
          },
          "/alive": (_, response) => response.end(String((gc(), kept.filter((each) => each.deref()).length))),
          async "/same"(_, response) {
            const slept = await require("node:util").promisify(setTimeout)(1, "slept");
            const same = [setTimeout === timers.setTimeout, setTimeout.name, setInterval.length, slept];
            try { setTimeout(7); } catch (error) { same.push(error.message); }
            response.end(JSON.stringify([same, Reflect.ownKeys(globalThis).map(String).sort()]));
          },
        };
        function idle() {}
        serve((request, response) => routes[request.url](request, response));
    """
    bare, server = service(source, "bare"), service(source)
    clients = []
    for _ in range(2):
        clients.append(server.send("/hang"))
        server.next_census()
    assert int(server.get("/alive")[2]) >= 6
    for client in clients:
        client.close()
    wait_until(lambda: server.get("/alive")[2] == b"0")
    assert server.get("/same") == bare.get("/same")


def test_an_async_hook_of_the_apps_sees_the_agents_resources_end(service):
    server = service("""
        const open = new Set();
        let made = 0;
        const init = (id, type) => type === "looptop" && open.add(id) && made++;
        require("node:async_hooks").createHook({ init, destroy: (id) => open.delete(id) }).enable();
        serve((_, response) => response.end(`${made > 1} ${open.size}`));
    """)
    wait_until(lambda: server.get("/")[2] == b"true 0")


def test_a_stack_overflow_can_still_be_caught_while_a_route_is_traced(service):
    server = service("""
        function recurse() { new Promise(() => {}); recurse(); }
        serve(async (request, response) => {
          if (request.url === "/hang") await new Promise(() => {});
          try { recurse(); } catch (error) { response.end(error.name); }
        });
    """)
    ask_until_traced(server, "/hang", "GET /hang")
    assert [server.get("/deep")[2] for _ in range(3)] == [b"RangeError"] * 3
