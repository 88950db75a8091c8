// node load.js PORT PORT: loads two local servers in turn, and prints each round's requests a second.
const net = require("node:net");

const REQUEST = Buffer.from("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
const CONNECTIONS = 32;
const BURST_MS = 50;
const WARM_UP_ROUNDS = 15;
const ROUNDS = 40;

async function burst(sockets) {
  const began = performance.now();
  let answers = 0;
  const keepAsking = (socket) =>
    new Promise((resolve) => {
      socket.removeAllListeners("data").on("data", () => {
        answers++;
        if (performance.now() - began < BURST_MS) socket.write(REQUEST);
        else resolve();
      });
      socket.write(REQUEST);
    });
  await Promise.all(sockets.map(keepAsking));
  return (answers / (performance.now() - began)) * 1000;
}

async function main() {
  const connect = (port) => Array.from({ length: CONNECTIONS }, () => net.connect(Number(port), "127.0.0.1"));
  const [first, second] = process.argv.slice(2).map(connect);
  const rounds = [];
  for (let i = 0; i < WARM_UP_ROUNDS + ROUNDS; i++) rounds.push([await burst(first), await burst(second)]);
  console.log(JSON.stringify(rounds.slice(WARM_UP_ROUNDS)));
  for (const socket of [...first, ...second]) socket.destroy();
}

main();
