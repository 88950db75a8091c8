"""Each Node.js framework, as the real package."""

import re
import subprocess

import pytest

from tests.support.node import node
from tests.support.node_service import service
from tests.support.processes import RawReader

__all__ = ["node", "service"]
pytestmark = pytest.mark.slow

ORDER = """
async function order() {
  await sleep(20);
  spin(300); // blame
  return { ok: true };
}
function fail() { throw Object.assign(new Error("no"), { stack: "no" }); }
"""
PLAIN = """
async function answer(request, response) {
  if (request.url.startsWith("/shops") && request.url.includes("/orders/")) await order();
  response.end(request.url.startsWith("/ping") ? "pong" : "{}");
}
"""
EXPRESS = """
const express = require(PACKAGE);
const orders = express.Router();
orders.get("/orders/:id", async (_, response) => response.json(await order()));
orders.get("/fail", fail);
serve(express().use("/shops/:shop", orders).get("/ping", (_, response) => response.json({})));
"""
HONO = """
const orders = new Hono().use((_, next) => next()).onError((_, context) => context.text("no", 500));
orders.get("/orders/:id", async (context) => context.json(await order())).get("/fail", fail);
serve(getRequestListener(new Hono().route("/shops/:shop", orders).get("/ping", (context) => context.json({})).fetch));
"""
APPS = {
    "http": PLAIN + "serve(answer);",
    "https": PLAIN
    + """
const read = (name) => require("node:fs").readFileSync(`${__dirname}/${name}.pem`);
serve(require("node:https").createServer({ key: read("key"), cert: read("cert") }, answer));
""",
    "express4": EXPRESS.replace("PACKAGE", '"express4"'),
    "express5": EXPRESS.replace("PACKAGE", '"express"'),
    "fastify": """
const app = require("fastify")();
app.register(async (shop) => shop.get("/orders/:id", order).get("/fail", fail), { prefix: "/shops/:shop" });
app.get("/ping", async () => ({}));
app.ready(() => serve(app.server));
""",
    "koa": """
const [Koa, { Router }] = [require("koa"), require("@koa/router")];
const orders = new Router().use((_, next) => next());
orders.get("/orders/:id", async (context) => { context.body = await order(); }).get("/fail", fail);
const router = new Router().use("/shops/:shop", orders.routes()).get("/ping", (context) => { context.body = {}; });
serve(new Koa().use(router.routes()).callback());
""",
    "hono": """
const [{ Hono }, { getRequestListener }] = [require("hono"), require("@hono/node-server")];
"""
    + HONO,
    "hono as ES modules": """
Promise.all([import(inPackage("hono/dist/index.js")), import(inPackage("@hono/node-server/dist/index.mjs"))])
  .then(([{ Hono }, { getRequestListener }]) => {"""
    + HONO
    + """});
function inPackage(file) { return `${process.env.NODE_PATH}/${file}`; }
""",
    "hapi": """
const app = require("@hapi/hapi").server({ debug: false, autoListen: false });
app.ext("onRequest", async (_, toolkit) => (await sleep(1), toolkit.continue));
const routes = Object.entries({ "/orders/{id}": order, "/fail": fail });
const register = (shop) => shop.route(routes.map(([path, handler]) => ({ method: "GET", path, handler })));
app.route({ method: "GET", path: "/ping", handler: () => ({}) });
app.register({ name: "shop", register }, { routes: { prefix: "/shops/{shop}" } })
  .then(() => app.start()).then(() => serve(app.listener));
""",
    "nest": """
require("reflect-metadata");
const { Controller, Get, Module } = require("@nestjs/common");
function controller(prefix, routes) {
  class Routes {}
  for (const [path, handler] of Object.entries(routes)) {
    Routes.prototype[path] = handler;
    Get(path)(Routes.prototype, path, { value: handler });
  }
  Controller(prefix)(Routes);
  return Routes;
}
class App {}
Module({ controllers: [controller("shops/:shop", { "orders/:id": order, fail }), controller("", { ping() {} })] })(App);
require("@nestjs/core").NestFactory.create(App, { logger: false }).then(async (app) => {
  serve((await app.init()).getHttpServer());
});
""",
}
OPEN_TELEMETRY = """
const { NodeTracerProvider, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace-node");
const exporter = {
  export(spans, done) {
    for (const { name, parentSpanContext } of spans) console.log(name, Boolean(parentSpanContext));
    done({ code: 0 });
  },
};
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
new (require("@opentelemetry/instrumentation-http").HttpInstrumentation)();
new (require("@opentelemetry/instrumentation-express").ExpressInstrumentation)();
require("node:http");
"""
PATHS = ["/shops/hunter2/orders/7", "/ping?key=hunter2", "/shops/hunter2/fail", "/hunter2"]
TEMPLATES = ["GET /shops/:shop/orders/:id", "GET /ping", "GET /shops/:shop/fail", "GET (no route)"]
OWN_WORDS = ["GET /shops/*/orders/*", "GET /ping", "GET /shops/*/*", "GET /*"]


def start(service, folder, app, how, before=""):
    if app == "https" and not (folder / "cert.pem").exists():
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
        names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        make = ["openssl", "req", "-x509", *key, *names, "-out", "cert.pem"]
        subprocess.run(make, cwd=folder, check=True, capture_output=True)
    started = service(before + ORDER + APPS[app], how)
    started.secure = app == "https"
    return started


def assert_routes(server, app):
    routes = OWN_WORDS if app.startswith("http") else TEMPLATES
    if app == "hapi":
        routes = [re.sub(r":(\w+)", r"{\1}", route) for route in routes]
    assert server.routes_at("blame") == {routes[0]}
    assert server.counts() == dict.fromkeys(routes, 1)
    assert not any(b"hunter2" in line for line in server.lines)


@pytest.mark.parametrize("app", APPS)
def test_a_stall_after_an_await_has_its_route_and_the_responses_are_the_same(service, tmp_path, app):
    bare, watched = (start(service, tmp_path, app, how) for how in ("bare", "run"))
    assert [watched.get(path) for path in PATHS] == [bare.get(path) for path in PATHS]
    watched.finish()
    assert_routes(watched, app)


@pytest.mark.parametrize("app", ["http", "express4", "express5", "fastify", "koa", "nest", "hapi"])
def test_after_an_attach_on_a_connection_that_was_already_open(service, tmp_path, app):
    keep_open = 'require("node:diagnostics_channel").subscribe("http.server.request.start", keepOpen);\n'
    keep_open += "function keepOpen({ server }) { server.keepAliveTimeout = 60_000; }\n"
    server = start(service, tmp_path, app, "attach", keep_open)
    client = server.send("/ping")
    client.getresponse().read()
    server.attach()
    for path in PATHS:
        client.request("GET", path)
        client.getresponse().read()
    server.finish()
    assert_routes(server, app)


@pytest.mark.parametrize("app", ["fastify", "koa", "hapi"])
def test_a_request_that_was_found_in_flight_joins_the_route_of_later_ones(service, tmp_path, app):
    hang = 'order = () => new Promise(() => console.log("hangs"));'
    server = start(service, tmp_path, app, "attach", hang)
    server.send(PATHS[0])
    assert server.process.stdout.readline() == "hangs\n"
    server.attach()
    server.send(PATHS[0])
    assert server.process.stdout.readline() == "hangs\n"
    route = "GET /shops/{shop}/orders/{id}" if app == "hapi" else TEMPLATES[0]
    server.until_waiting(lambda group: [(each.route, each.requests) for each in group.routes] == [(route, 2)])


def test_an_https_request_from_before_an_attach_is_found(service, tmp_path):
    hang = """require("node:http").ServerResponse.prototype.end = () => console.log("hangs");"""
    server = start(service, tmp_path, "https", "attach", hang)
    server.send("/ping")
    assert server.process.stdout.readline() == "hangs\n"
    server.attach()
    # It has no name until the app's own words have been read.
    waiting = server.until_waiting(lambda group: group.kind == "request" and group.routes[0].route != "(other)")
    assert [(each.route, each.requests) for each in waiting.routes] == [("GET /ping", 1)]


@pytest.mark.parametrize("app", ["express5", "fastify", "koa"])
def test_beside_open_telemetry_the_responses_and_the_spans_are_the_same(service, tmp_path, app):
    seen = []
    for how in ("bare", "run"):
        server = start(service, tmp_path, app, how, OPEN_TELEMETRY)
        responses = [server.get(path) for path in PATHS]
        spans = []
        while sum(span.endswith(" false\n") for span in spans) < len(PATHS):
            spans.append(server.process.stdout.readline())
        server.finish()
        seen.append((responses, sorted(spans + server.process.stdout.readlines())))
    assert seen[0] == seen[1]
    assert_routes(server, app)


@pytest.mark.parametrize("package", ["express4", "express4 before 4.20", "express", "express before 5.3"])
def test_express_prefixes_come_from_the_routers_and_never_from_the_url(service, package):
    server = service(f"""
        const express = require("{package.split()[0]}");
        const end = (_, response) => response.end();
        const shared = express.Router().get("/", end).get(["/a/:id", "/b/:id"], end);
        const admin = express().get("/users/:id", end).get("/fail/:id", (_, __, next) => next(new Error()));
        const app = express().set("env", "test").use("/v1", shared).use("/v2/:team", shared).use("/admin/:org", admin);
        const deep = express.Router().use("/two/:b", express.Router().get("/<b>/:c", end));
        app.use("/one/:a", deep).use(/^\\/user\\w+/, express.Router().get("/home", end)).use("/graphql", end);
        const restore = (request, _, next) => next(void (request.url = request.originalUrl));
        app.use("/web", express.Router().use(restore).get("/web/:page", end));
        app.use("/east", express().use(shared)).use("/west", express().use(shared));
        app.use(["/red", "/blue/:shade"], express.Router().get("/paint", end));
        app.use("/outer/:a", express.Router().use("/inner", express().get("/leaf/:id", end)));
        app.use((_, response) => response.status(401).end()).get("/:file.json", end).get("/:user", end);
        if ({int("5.3" in package)}) {{
          // As they are in those versions: with nothing but a function that matches.
          for (const layer of [...app.router.stack, ...deep.stack]) delete layer.rawPath;
        }}
        if ({int("4.20" in package)}) {{
          const layer = app._router.stack.find((each) => each.regexp.source.includes("|^"));
          layer.regexp = new RegExp(`(?:${{layer.regexp.source}})`, "i");
        }}
        serve(app);
    """)
    expected = {
        "/v1": "GET /v1",
        "/v1/b/hunter2": "GET /v1/b/:id",
        "/v2/v2/a/hunter2": "GET /v2/:team/a/:id",
        "/admin/hunter2/users/hunter2": "GET /admin/:org/users/:id",
        "/admin/hunter2/fail/hunter2": "GET /*/fail/:id",
        "/one/hunter2/two/two/<b>/hunter2": "GET /one/:a/two/:b/<b>/:c",
        "/userhunter2/home": "GET /*/home",
        "/graphql/hunter2": "GET /graphql/*",
        "/web/hunter2": "GET /web/:page",
        "/east/a/hunter2": "GET /east/a/:id",
        "/west/a/hunter2": "GET /west/a/:id",
        "/red/paint": "GET /red/paint",
        "/blue/hunter2/paint": "GET /blue/:shade/paint",
        "/outer/hunter2/inner/leaf/hunter2": "GET /outer/:a/inner/leaf/:id",
        "/alice": "GET (no route)",
    }
    for path in expected:
        server.get(path)
    server.finish()
    if "GET /admin/:org/fail/:id" in server.counts():  # a sample saw it before it left the inner app
        expected["/admin/hunter2/fail/hunter2"] = "GET /admin/:org/fail/:id"
    assert server.counts() == dict.fromkeys(expected.values(), 1)


def test_koa_mount_keeps_its_prefix(service):
    server = service("""
        const [Koa, { Router }, mount] = [require("koa"), require("@koa/router"), require("koa-mount")];
        const routes = (path) => new Router().get(path, (context) => { context.body = {}; }).routes();
        const shop = new Koa().use(routes("/orders/:id")).use(mount("/admin", routes("/users/:id")));
        serve(new Koa().use(mount("/shop", shop)).use(routes("/shop/about")).callback());
    """)
    expected = {
        "/shop/orders/7": "GET /shop/orders/:id",
        "/shop/admin/users/7": "GET /*/admin/users/:id",
        "/shop/about": "GET /shop/about",
    }
    assert [server.get(path)[0] for path in expected] == [200] * 3
    server.finish()
    assert server.counts() == dict.fromkeys(expected.values(), 1)


@pytest.mark.parametrize(
    "app",
    [
        'serve(require("express")().use((_, __, next) => next(check())).post("/orders/:id", (_, res) => res.end()));',
        """const app = require("fastify")().addHook("onRequest", async () => check()).post("/orders/:id", () => "");
        app.ready(() => serve(app.server));""",
        """const router = new (require("@koa/router").Router)().post("/orders/:id", () => {});
        serve(new (require("koa"))().use((_, next) => next(check())).use(router.routes()).callback());""",
    ],
    ids=["express", "fastify", "koa"],
)
def test_a_stall_in_middleware_has_the_route_that_the_request_is_on_its_way_to(service, app):
    server = service("function check() {\n  spin(300); // blame\n}\n" + app)
    server.until("waits")
    server.get("/orders/7", "POST")
    server.finish()
    assert server.routes_at("blame") == {"POST /orders/:id"}


def test_before_a_router_has_a_request_its_own_words_are_not_taken_for_its_route(service):
    server = service("""
        const app = require("express")().get("/orders/:id", (_, response) => response.end());
        serve((request, response) => {
          if (request.method === "HEAD") spin(300); // blame
          app(request, response);
        });
    """)
    server.until("waits")
    server.get("/orders/7")
    server.get("/orders/7", "HEAD")
    server.finish()
    assert server.routes_at("blame") == {None}


def test_a_router_whose_insides_have_changed_gives_own_words_and_is_reported(service, socket_folder):
    server = service("""
        serve((request, response) => {
          request.app = { handle() {}, get router() { throw new RangeError("hunter2"); } };
          request.route = {};
          response.end(request.url.startsWith("/orders") && "fine");
        });
    """)
    assert server.get("/orders/7")[2] == b"fine"
    server.until("unavailable")
    server.get("/orders/8")
    with RawReader(socket_folder / f"{server.process.pid}.sock") as later:
        told_later = later.until("unavailable")
    server.finish()
    assert server.counts() == {"GET /orders/*": 2}
    (failure,) = server.said("unavailable")
    assert (failure.feature, failure.failed, failure.reason) == ("routes", True, told_later["reason"])
    assert re.fullmatch(r"the agent failed with RangeError at frameworks/express\.js:\d+", failure.reason)


@pytest.mark.parametrize("app", ["hono", "hono as ES modules"])
def test_after_an_attach_hono_names_what_passes_middleware_and_the_rest_has_own_words(service, tmp_path, app):
    server = start(service, tmp_path, app, "attach")
    server.get("/ping")
    server.attach()
    for path in PATHS[:3]:
        server.get(path)
    server.finish()
    assert server.routes_at("blame") == {TEMPLATES[0]}
    assert server.counts() == dict.fromkeys(TEMPLATES[:3], 1)


def test_hono_is_named_as_before_when_detail_has_been_off(service):
    server = service("""
        const app = new (require("hono").Hono)().get("/orders/:id", (context) => context.text("no parameter is read"));
        serve(require("@hono/node-server").getRequestListener(app.fetch));
    """)
    server.get("/orders/7")
    server.ask_for(level="off")
    server.until("routes")
    server.next_beats()
    server.ask_for(level="auto")
    server.next_census()
    server.get("/orders/8")
    server.finish()
    assert server.counts() == {"GET /orders/:id": 2}


@pytest.mark.parametrize(
    ("name", "file", "exported"),
    [
        ("hapi", "@hapi/hapi/lib/request.js", "class {}"),
        ("Hono", "hono/dist/cjs/context.js", "{ Context: class {} }"),
        ("Next.js", "next/dist/server/request-meta.js", "{ NEXT_REQUEST_META: Symbol() }"),
        ("BullMQ", "bullmq/dist/cjs/classes/worker.js", "{ Worker: class {} }"),
        ("graphql-js", "graphql/execution/execute.js", "{ other: require('./collectFields') }"),
    ],
)
def test_a_library_whose_insides_have_changed_is_named_and_requests_go_on(service, tmp_path, name, file, exported):
    path = tmp_path / "node_modules" / file
    path.parent.mkdir(parents=True)
    path.write_text(f"module.exports = {exported};")
    path.with_name("collectFields.js").touch()
    server = service(f'require("{path}"); serve((_, response) => response.end("orders"));')
    assert server.get("/orders/7")[2] == b"orders"
    failure = server.until("unavailable")
    server.finish()
    assert (failure.feature, failure.failed, f"this version of {name}." in failure.reason) == ("routes", True, True)
    assert server.counts() == {"GET /orders/*": 1}
