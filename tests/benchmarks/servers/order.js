// node order.js PORT: one route whose functions time themselves.
const { setTimeout: sleep } = require("node:timers/promises");

const app = require("express")();
const spent = { stock: 0, rates: 0, taxes: 0, render: 0 };

async function stock() {
  const began = performance.now();
  await sleep(20 + 80 * Math.random());
  spent.stock += performance.now() - began;
}

async function rates() {
  const began = performance.now();
  await sleep(50 + 200 * Math.random());
  spent.rates += performance.now() - began;
}

async function taxes() {
  const began = performance.now();
  await new Promise((resolve) => setTimeout(resolve, 40));
  spent.taxes += performance.now() - began;
}

function render() {
  const began = performance.now();
  for (const end = Date.now() + 25; Date.now() < end; );
  spent.render += performance.now() - began;
}

app.get("/order", async (_, response) => {
  await stock();
  await Promise.all([rates()]);
  await taxes();
  render();
  response.end();
});
app.get("/truth", (_, response) => response.json({ spent }));
app.listen(Number(process.argv[2]), "127.0.0.1");
