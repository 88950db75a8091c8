// node server.js APP [PEER]: prints its port, and serves until its input ends.
const http = require("node:http");

const ORDER = '{"id":7,"items":[{"name":"tea","count":2}]}';
const TURNS = 100;

// As light as a JSON service can be, and it calls two wrapped functions for each request.
function answer(_request, response) {
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ order: JSON.parse(ORDER), ok: true }));
}

const apps = {
  http: () => answer,
  express: () => require("express")().get("/", (_request, response) => response.json({ order: JSON.parse(ORDER) })),
  fastify: () => require("fastify")().get("/", async () => ({ order: JSON.parse(ORDER) })),
  callbacks: () => async (request, response) => {
    for (let turn = 0; turn < TURNS; turn++) await new Promise(setImmediate);
    answer(request, response);
  },
};

const peers = {
  timer: () => setInterval(() => {}, 10),
  monitorEventLoopDelay: () => require("node:perf_hooks").monitorEventLoopDelay({ resolution: 10 }).enable(),
  // What that flag starts, at the same interval.
  "node --cpu-prof": () => {
    const session = new (require("node:inspector").Session)();
    session.connect();
    session.post("Profiler.enable");
    session.post("Profiler.start");
    return session;
  },
  "blocked-at": () => require("blocked-at")(() => {}, { threshold: 50 }),
};

const [app, peer] = process.argv.slice(2);
if (peer) globalThis.keptAlive = peers[peer]();
const made = apps[app]();
const server = made.server ?? http.createServer(made);
const listen = () => server.listen(0, "127.0.0.1", () => console.log(server.address().port));
if (made.ready) made.ready(listen);
else listen();
process.stdin.on("end", () => process.exit()).resume();
