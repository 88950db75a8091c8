"""Real programs under `looptop run`: the cause, the line and the advice."""

import json
import os
import subprocess
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.node import MODULES, with_node, write_script
from tests.support.processes import LOOPTOP, free_port, marked_line, unless_starved, wait_until, watch

pytestmark = pytest.mark.slow

BLOCKERS = {
    "loop": ("for (const end = Date.now() + 400; Date.now() < end; );", "cpu", "setImmediate"),
    "regex": ('/^(a+)+$/.test("a".repeat(25) + "b");', "cpu", "backtrack"),
    "wait": ("Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);", "blocking-call", "waitAsync"),
    "parse": ("JSON.parse(text);", "cpu", "JSON Lines"),
    "stringify": ("JSON.stringify(Array(40).fill(numbers));", "cpu", "JSON Lines"),
    "clone": ("structuredClone(objects);", "cpu", "copy less"),
    "crypto": ('require("crypto").pbkdf2Sync("a", "b", 1e6, 64, "sha512");', "cpu", "thread pool"),
    "zlib": ('require("zlib").gzipSync(noise);', "cpu", "zlib's async"),
    "child": ('require("child_process").execSync("sleep 0.4");', "blocking-call", "execFile"),
}
DATA = """
const text = "[" + "1234,".repeat(1e7) + "0]";
const numbers = Array.from({ length: 1e5 }, Math.random);
const objects = Array.from({ length: 4e5 }, (_, i) => ({ i }));
const noise = require("crypto").randomBytes(1.5e7);
"""


def assert_blames(stall, script, mark="blame"):
    assert stall["site"], stall
    assert (stall["site"]["file"], stall["site"]["line"]) == (str(script), marked_line(script, mark)), stall
    assert stall["certainty"] == "live"


@pytest.mark.parametrize("name", BLOCKERS)
def test_a_blocker_is_blamed_on_its_own_line(node, tmp_path, name):
    statement, cause, advice = BLOCKERS[name]
    script = write_script(tmp_path, f"{DATA}later(() => {{\n{statement} // blame\nspin(5);\n}});")
    stall = watch(tmp_path, node, script).longest
    assert_blames(stall, script)
    assert stall["cause"] == cause
    assert advice in stall["advice"]


@pytest.mark.quick
def test_a_read_that_never_returns_is_blamed_while_it_lasts(node, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    source = """
        import { readFileSync } from "node:fs";
        later(() => {
          readFileSync("pipe", "utf8"); // blame
        });
    """
    script = write_script(tmp_path, source, "app.mjs")
    stall = watch(tmp_path, node, script, flags=["--duration", 2], cwd=tmp_path).longest
    assert_blames(stall, script)
    assert (stall["cause"], stall["ended"]) == ("blocking-call", False)


def test_native_code_that_is_not_wrapped_gives_no_line(node, tmp_path):
    source = "const big = new Float64Array(6e6).map(Math.random); later(() => { big.sort(); spin(1); });"
    stall = watch(tmp_path, node, write_script(tmp_path, source)).longest
    assert (stall["cause"], stall["site"]) == ("cpu", None)


def test_a_slow_formatter_is_blamed_and_not_the_function_that_runs_next(node, tmp_path):
    source = """
        const cell = (text) => `<td>${text}</td>`;
        later(() => {
          for (const end = Date.now() + 500; Date.now() < end; ) {
            const price = new Intl.NumberFormat("de-DE", { style: "currency", currency: "EUR" }); // blame
            cell(price);
          }
        });
    """
    script = write_script(tmp_path, source)
    stall = watch(tmp_path, node, script).longest
    assert_blames(stall, script)
    assert "make one Intl formatter" in stall["advice"]


def test_the_function_after_a_short_native_call_is_not_blamed(node, tmp_path):
    source = """
        const zeros = new Array(2e5).fill(0);
        function cell(text) {
          return text < 0 ? text : NEVER_RUN;
        }
        later(() => {
          for (const end = Date.now() + 500; Date.now() < end; ) cell(zeros.indexOf(1)); // blame
        });
    """
    too_long_to_inline = " + ".join(f"text.field{n}" for n in range(500))
    script = write_script(tmp_path, source.replace("NEVER_RUN", too_long_to_inline))
    assert watch(tmp_path, node, script).longest["site"]["line"] == marked_line(script)


def test_a_loop_of_retries_is_blamed_on_its_await(node, tmp_path):
    source = """
        let attempts = 0;
        async function attempt() {
          try {
            throw new Error("down");
          } finally {
            attempts++;
          }
        }
        later(async () => {
          for (const end = Date.now() + 800; Date.now() < end; ) try { await attempt(); } catch {} // blame
        });
    """
    script = write_script(tmp_path, source)
    stall = watch(tmp_path, node, script).longest
    assert_blames(stall, script)
    assert stall["cause"] == "microtasks"


def test_the_first_fetch_is_start_up_at_any_time(node, tmp_path):
    source = """
        const server = require("node:http").createServer((_, response) => response.end()).listen(0, "127.0.0.1");
        server.unref();
        later(async () => { await (await fetch(`http://127.0.0.1:${server.address().port}`)).text(); });
    """
    script = write_script(tmp_path, source)
    # From its code cache, a fast machine loads fetch before the first sample. --no-lazy makes Node compile all of it.
    loop = watch(tmp_path, node, "--no-lazy", script, flags=["--threshold", 10]).loop
    in_fetch = [stall for stall in loop["stalls"] if any("undici" in frame["file"] for frame in stall["stack"])]
    assert [stall for stall in loop["stalls"] if "part of itself" in stall["advice"]]
    # A shorter one has a sample or two, of which the app's own server may have had half.
    assert all(stall["startup"] for stall in in_fetch if stall["cpu_ms"] >= 25)


STORAGE = 'new (require("async_hooks").AsyncLocalStorage)().enterWith(1);'
REFILLS = {
    "tick": "await new Promise((done) => { const go = () => (more() ? process.nextTick(go) : done()); go(); });",
    "await": "while (more()) await null;",
    "then": "const go = () => more() && Promise.resolve().then(go); await go();",
    "both": "while (more()) await new Promise((done) => process.nextTick(done));",
    "context": STORAGE + "while (more()) await null;",
    "chunks": "while (more()) { spin(20); await Promise.resolve(); }",
}


@pytest.mark.parametrize("name", REFILLS)
def test_a_queue_that_refills_is_microtasks(node, tmp_path, name):
    source = f"later(async () => {{ const end = Date.now() + 600, more = () => Date.now() < end; {REFILLS[name]} }});"
    stall = watch(tmp_path, node, write_script(tmp_path, source)).longest
    assert stall["cause"] == "microtasks", stall
    assert "setImmediate" in stall["advice"], stall


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        # By CPU time: on a crowded machine, 400 ms by the clock may be too little work to be a stall of its own.
        ("await null; for (const began = process.cpuUsage(); process.cpuUsage(began).user < 3e5; ) spin(5);", "cpu"),
        ("for (let i = 0; i < 200; i++) setImmediate(spin, 3);", "saturation"),
        ("for (let i = 0; i < 200; i++) setImmediate(async () => { await null; spin(3); });", "saturation"),
        (f"{STORAGE} for (let i = 0; i < 200; i++) setImmediate(async () => {{ await 0; spin(3); }});", "saturation"),
    ],
)
def test_work_after_an_await_is_not_microtasks(node, tmp_path, work, cause):
    stall = watch(tmp_path, node, write_script(tmp_path, f"later(async () => {{ {work} }});")).longest
    assert stall["cause"] == unless_starved(cause, stall), stall


def test_a_collection_has_no_line(node, tmp_path):
    source = "globalThis.kept = Array.from({ length: 4e6 }, (_, i) => ({ i, to: [i] })); later(() => { gc(); gc(); });"
    stall = watch(tmp_path, node, "--expose-gc", write_script(tmp_path, source)).longest
    assert (stall["cause"], stall["site"]) == ("gc", None)
    assert "--max-semi-space-size" in stall["advice"]


TYPESCRIPT = """\
interface Order {
  total: number;
}

function settle(order: Order): void {
  for (const end = Date.now() + order.total; Date.now() < end; ); // blame
}

setTimeout(() => settle({ total: 400 }), 700);
"""


@pytest.mark.parametrize("option", ["--sourceMap", "--inlineSourceMap"])
def test_a_source_map_leads_back_to_typescript(node, tmp_path, option):
    source = tmp_path / "app.ts"
    source.write_text(TYPESCRIPT)
    compile_it = [node, MODULES / "typescript/bin/tsc", option, "--noCheck", "--outDir", "dist", source]
    subprocess.run(compile_it, cwd=tmp_path, check=True)
    assert_blames(watch(tmp_path, node, tmp_path / "dist/app.js").longest, source)


@pytest.mark.parametrize("name", ["app.ts", "app.mts"])
def test_tsx_is_blamed_in_typescript_and_only_the_app_is_listed(node, tmp_path, name):
    source = tmp_path / name
    source.write_text(TYPESCRIPT)
    watched = watch(tmp_path, MODULES / ".bin/tsx", source, env=with_node(node))
    assert_blames(watched.longest, source)
    assert [loop["thread"] for loop in watched.report["loops"]] == ["main"]
    assert not [stall for stall in watched.loop["stalls"] if "/tsx/" in str(stall["site"])]


SERVERS = {
    "express": 'const app = require("express")(); const send = (res, body) => res.json(body);',
    "fastify": 'const app = require("fastify")(); const send = (reply, body) => void reply.send(body);',
}
ROUTES = """
app.get("/", async (_, response) => send(response, { ok: true }));
app.get("/slow", async (_, response) => {
  await sleep(1);
  require("crypto").pbkdf2Sync("a", "b", 7e5, 64, "sha512"); // blame
  send(response, {});
});
app.listen({ port: Number(process.argv[2]), host: "127.0.0.1" }, () => console.log("ready"));
process.stdin.on("end", () => process.exit()).resume();
"""


@pytest.mark.parametrize("framework", SERVERS)
def test_the_slow_route_of_a_loaded_server_is_found(node, tmp_path, spawn, framework):
    script, port, report = write_script(tmp_path, SERVERS[framework] + ROUTES), free_port(), tmp_path / "report.json"
    process = spawn([*LOOPTOP, "run", "--report", report, "--", node, script, port], env=with_node(node))
    assert process.stdout.readline() == "ready\n"
    enough, answers = threading.Event(), []

    def get(path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as got:
            answers.append(got.status)

    def load():
        while not enough.is_set():
            get("/")

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(load) for _ in range(4)]
        try:
            for served in (200, 400, 600):
                wait_until(lambda served=served: len(answers) > served)
                get("/slow")
        finally:
            enough.set()
    assert [client.result() for client in clients] == [None] * 4
    process.communicate()
    (loop,) = json.loads(report.read_text())["loops"]
    worst = loop["sites"][0]
    assert (worst["site"]["file"], worst["site"]["line"], worst["count"]) == (str(script), marked_line(script), 3)
