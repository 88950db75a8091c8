// A database and some services, each of which is a fixed time away.
const { once } = require("node:events");
const http = require("node:http");
const net = require("node:net");
const { setTimeout } = require("node:timers/promises");

const REQUESTS_A_SECOND = 4;

/**
 * Gives a client, which has one row for each word that it is asked.
 * @param {Lab} lab
 * @param {number} roundTripMs
 */
async function farAway(lab, roundTripMs) {
  // It is no HTTP server of Node's, whose requests would be among the routes.
  const server = net.createServer((socket) => {
    socket.on("error", () => {});
    socket.on("data", async (asked) => {
      const rows = String(asked).split(" ")[1].slice(1).toUpperCase();
      await setTimeout(roundTripMs);
      socket.write(`HTTP/1.1 200 OK\r\nContent-Length: ${rows.length}\r\n\r\n${rows}`);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {net.AddressInfo} */ (server.address());
  const agent = new http.Agent({ keepAlive: true });
  lab.signal.addEventListener("abort", () => {
    agent.destroy();
    server.close();
  });

  /** @type {(words: string[]) => Promise<string[]>} */
  return (words) =>
    new Promise((resolve, reject) => {
      const request = http.get({ host: "127.0.0.1", port, path: `/${words}`, agent }, (response) => {
        response.on("data", (rows) => resolve(String(rows).split(",")));
      });
      request.on("error", reject);
    });
}

/**
 * Requests at a fixed rate.
 * @type {(lab: Lab, seconds: number, path: string, handler: () => Promise<string[]>) => Promise<string>}
 */
async function visit(lab, seconds, path, handler) {
  const began = performance.now();
  const sent = [];
  let tookMs = 0;
  for (let n = 0; n < seconds * REQUESTS_A_SECOND; n++) {
    await setTimeout(Math.max(began + (n * 1000) / REQUESTS_A_SECOND - performance.now(), 1));
    const sentAt = performance.now();
    const request = lab.request(path, handler).finally(() => (tookMs += performance.now() - sentAt));
    request.catch(() => {}); // it is awaited below
    sent.push(request);
  }
  const answers = await Promise.all(sent);
  lab.emit(`A request took ${Math.round(tookMs / answers.length)} ms`);
  return `${answers.length} answers of ${answers[0].length} rows`;
}

module.exports = { farAway, visit };
