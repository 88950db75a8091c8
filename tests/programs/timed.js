// node timed.js AGENT [POSTGRES]: routes whose time is known. It prints its port, and starts the agent once it serves.
const dns = require("node:dns/promises");
const http = require("node:http");
const { setTimeout: sleep } = require("node:timers/promises");
const { pbkdf2, pbkdf2Sync } = require("node:crypto");
const express = require("express");
const { Pool } = require("pg");

const app = express();
const pool = new Pool({ connectionString: process.argv[3], max: 2 });
const far = (path) => `http://127.0.0.1:${server.address().port}${path}`;
const route = (path, handler) =>
  app.get(path, async (request, response) => response.json((await handler(request)) ?? 0));

app.use(async (_request, _response, next) => {
  await null;
  next();
});

async function nap(ms) {
  await new Promise((resolve) => setTimeout(resolve, ms)); // nap
}
async function left() {
  await sleep(200); // left
}
async function right() {
  await sleep(200); // right
}
async function unawaited() {
  for (let n = 0; n < 20; n++) await sleep(10); // unawaited
}
async function author() {
  const response = await fetch(far("/far")); // author
  return response.text();
}

route("/helper", async () => {
  await nap(300); // long nap
  await nap(100); // short nap
});
route("/all", async () => {
  unawaited();
  await Promise.all([left(), right()]);
  return nap(100);
});
app.get("/callback", (_, response) => {
  setTimeout(() => response.end(), 100); // callback
});
app.get("/far", (_, response) => setTimeout(() => response.end(), 15));
app.get("/very-far", (_, response) => setTimeout(() => response.end(), 100));
app.get("/stream", async (_, response) => {
  for (let n = 0; n < 20; n++) response.write(await sleep(20, "word"));
  response.end();
});
route("/feed", async () => {
  for (let post = 0; post < 12; post++) {
    await author(); // repeats
  }
});
route("/together", async () => {
  for (const begun of Array.from({ length: 12 }, author)) await begun;
});
app.get("/events", async (_, response) => {
  for (let n = 0; n < 12; n++) response.write(`${await author()}.`);
  response.end();
});
app.get("/open", (_, response) => response.flushHeaders());
route("/pattern", async () => {
  /(mine)/.test("mine");
  Promise.resolve();
  return RegExp.$1;
});
route("/chunks", async () => {
  for await (const _ of (await fetch(far("/stream"))).body); // chunks
});
route("/blocks", () => {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300); // blocks
});
let fewConnections;
route("/pooled", async () => {
  fewConnections ??= new (require("undici").Pool)(far(""), { connections: 2 });
  const { body } = await fewConnections.request({ method: "GET", path: "/very-far" }); // pooled
  return body.text();
});
function msPerRound() {
  const began = performance.now();
  pbkdf2Sync("", "", 5000, 32, "sha256");
  return (performance.now() - began) / 5000;
}
// A queue is a finding from 100 ms, so the hash is sized to take 150 ms on a machine of any speed.
const ROUNDS = Math.ceil(150 / Math.min(msPerRound(), msPerRound(), msPerRound()));
route("/lookups", async () => {
  // These take all of libuv's threads, so that the lookups before this route's own are slow.
  for (let n = 0; n < 4; n++) pbkdf2("", "", ROUNDS, 32, "sha256", () => {});
  for (let n = 0; n < 4; n++) dns.lookup("localhost");
  await dns.lookup("localhost"); // lookup
});
route("/endless/:awaits", async ({ params }) => {
  for (let n = 0; n < params.awaits; n++) await null;
  return Number(params.awaits);
});
route("/many/:promises", async ({ params }) => {
  return (await Promise.all(Array.from({ length: params.promises }, () => sleep(20)))).length;
});

const kept = [];
route("/keeps", async () => {
  const session = { id: kept.length };
  kept.push(new WeakRef(session));
  await Promise.all([sleep(30, session), Promise.resolve(session)]);
});
route("/kept", () => {
  gc();
  return kept.filter((reference) => reference.deref()).length;
});

route("/sql/slow", async () => {
  await pool.query("select 1");
  await pool.query(`select pg_sleep(0.2) /* hunter${2} */`); // slow query
});
route("/sql/feed", async () => {
  for (let post = 0; post < 15; post++) {
    await pool.query("select pg_sleep(0.01)"); // each query
  }
});
route("/sql/chain", () => {
  const each = () => pool.query("select pg_sleep(0.01)"); // each then
  return Array.from({ length: 15 }).reduce((before) => before.then(each), Promise.resolve());
});
app.get("/sql/callback", (_, response) => {
  unawaited();
  pool.query("select pg_sleep(0.15)", () => response.end());
});

const server = http.createServer(app).listen(0, "127.0.0.1", () => {
  require(process.argv[2]).start();
  console.log(server.address().port);
});
