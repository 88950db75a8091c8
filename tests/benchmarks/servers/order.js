// node order.js PORT: one route whose functions say how long they asked to take.
const { setTimeout: sleep } = require("node:timers/promises");

const app = require("express")();
const asked = { stock: 0, rates: 0, taxes: 0, render: 0 };

function ask(name, least, most = least) {
  const ms = Math.round(least + (most - least) * Math.random());
  asked[name] += ms;
  return ms;
}

async function stock() {
  await sleep(ask("stock", 20, 100));
}

async function rates() {
  await sleep(ask("rates", 50, 250));
}

async function taxes() {
  await new Promise((resolve) => setTimeout(resolve, ask("taxes", 40)));
}

function render() {
  for (const end = Date.now() + ask("render", 25); Date.now() < end; );
}

app.get("/order", async (_, response) => {
  await stock();
  await Promise.all([rates()]);
  await taxes();
  render();
  response.end();
});
app.get("/truth", (_, response) => response.json({ asked }));
app.listen(Number(process.argv[2]), "127.0.0.1");
