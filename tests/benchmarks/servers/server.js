// node server.js APP [PEER]: prints its pid and port, and serves until its input ends.
const assert = require("node:assert");

const ORDER = '{"id":7,"items":[{"name":"tea","count":2}]}';

const apps = {
  express: () => require("express")().get("/", (_request, response) => response.json({ order: JSON.parse(ORDER) })),
  fastify: () => require("fastify")().get("/", async () => ({ order: JSON.parse(ORDER) })),
};

// Each starts a peer, and returns a function that says whether it has done its work.
const peers = {
  timer() {
    const timer = setInterval(() => {}, 10);
    return () => timer.hasRef();
  },
  monitorEventLoopDelay() {
    const histogram = require("node:perf_hooks").monitorEventLoopDelay({ resolution: 10 });
    histogram.enable();
    return () => histogram.count > 0;
  },
  // Every request is traced, as by default. The spans are batched and then dropped, so exporting costs nothing.
  opentelemetry() {
    const { BatchSpanProcessor, NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");
    const { HttpInstrumentation } = require("@opentelemetry/instrumentation-http");
    let exported = 0;
    const dropping = {
      export(spans, done) {
        exported += spans.length;
        done({ code: 0 });
      },
      async shutdown() {},
    };
    new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(dropping)] }).register();
    new HttpInstrumentation();
    return () => exported > 0;
  },
};

const [app, peer] = process.argv.slice(2);
const hasWorked = peer ? peers[peer]() : () => true;
const http = require("node:http"); // after OpenTelemetry, which patches it as it is loaded
const made = apps[app]();
const server = made.server ?? http.createServer(made);
const listen = () => server.listen(0, "127.0.0.1", () => console.log(`${process.pid} ${server.address().port}`));
if (made.ready) made.ready(listen);
else listen();
process.stdin.resume().on("end", () => {
  assert(hasWorked(), `${peer} measured nothing.`);
  process.exit();
});
