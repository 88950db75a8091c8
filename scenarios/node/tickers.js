const { setTimeout } = require("node:timers/promises");
const { ticker } = require("./_neighbours");

const TITLE = "A busy neighbour";
const WATCH = "Two innocent 1 s tickers freeze together, until the time cap ends the busy loop.";
const ROLE = "problem";
const PARTNER = "tickers-worker";
const TIME_CAP_S = 4;

/** @type {Scenario} */
async function run(lab) {
  const a = ticker(lab, "A");
  const b = ticker(lab, "B");
  await setTimeout(1200);
  while (lab.timeLeft); // a busy loop
  return (await a) + (await b);
}

module.exports = { run };
