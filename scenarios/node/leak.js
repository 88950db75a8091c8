const { setTimeout } = require("node:timers/promises");
const { clients } = require("./_shop");

const TITLE = "A timer that outlives its request";
const WATCH = "Every request is answered on time, and leaves a timer behind. Waits shows their line, growing.";
const ROLE = "problem";
const PARTNER = "clean-up";
const PARAMETERS = { seconds: [1, 10, 25] };

/** @type {Scenario} */
async function run(lab, { seconds }) {
  const timers = new Set();
  async function feed() {
    timers.add(setInterval(() => "ping", 30_000));
    await setTimeout(10);
  }
  try {
    return await clients(lab, seconds, 50, { "/feeds": feed });
  } finally {
    timers.forEach(clearInterval); // undoes the leak
  }
}

module.exports = { run };
