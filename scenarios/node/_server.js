// The demo's HTTP server: node _server.js FD, where FD is a socket that already listens.
// It knows nothing of scenarios. The agent runs them on its loop, as it would in any other service.
const http = require("node:http");

const server = http.createServer((_request, response) => {
  response.setHeader("Content-Type", "text/plain");
  response.end(`The loop of process ${process.pid} answered at ${new Date().toTimeString().slice(0, 8)}.\n`);
});

server.listen({ fd: Number(process.argv[2]) }, () => {
  const { address, port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`Serving on http://${address}:${port}/`);
});

// A scenario may throw in a callback of its own.
process.on("uncaughtException", (error) => console.error(error));

// looptop holds our stdin open for as long as it lives.
process.stdin.on("end", () => process.exit()).resume();
