// node shop.js AWAIT_MS WORK BLOCK_MS JOB: prints its port, and serves until it is ended.
const { setTimeout: sleep } = require("node:timers/promises");

const [AWAIT_MS, WORK, BLOCK_MS, JOB] = process.argv.slice(2).map(Number);
const never = new Int32Array(new SharedArrayBuffer(4));
const about = (amount) => amount * (0.8 + 0.4 * Math.random());

function compute(steps) {
  let total = 0;
  for (let step = 0; step < steps; step++) total += Math.sqrt(step + total);
  return total;
}

function fetchRates() {
  Atomics.wait(never, 0, 0, about(BLOCK_MS));
}

async function nowAndThen(work) {
  for (;;) {
    await sleep(500 + 1000 * Math.random());
    work();
  }
}

const app = require("express")();
app.get("/feed", async (_request, response) => response.send(await sleep(about(AWAIT_MS))));
app.get("/rank", (_request, response) => response.json(compute(about(WORK) * 6e5)));
const server = app.listen(0, "127.0.0.1", () => console.log(server.address().port));
nowAndThen(fetchRates);
nowAndThen(() => compute(about(JOB) * 9e6));
