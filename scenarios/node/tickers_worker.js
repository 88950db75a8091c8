const { setTimeout } = require("node:timers/promises");
const { ticker } = require("./_neighbours");
const { spin } = require("./_work");

const TITLE = "The neighbour moves to a worker";
const WATCH = "The busy loop runs just as long, and both tickers keep time.";
const ROLE = "fix";
const PARTNER = "tickers";
const TIME_CAP_S = 4;

/** @type {Scenario} */
async function run(lab) {
  const a = ticker(lab, "A");
  const b = ticker(lab, "B");
  await setTimeout(1200);
  await lab.pool.run(spin, lab.timeLeft);
  return (await a) + (await b);
}

module.exports = { run };
