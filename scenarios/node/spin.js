const { setImmediate, setTimeout } = require("node:timers/promises");

const TITLE = "Polling with no pause";
const WATCH = "Lag stays low and nothing is done, yet the loop takes a whole core. The banner says spin.";
const ROLE = "problem";
const PARTNER = "event-wait";
const PARAMETERS = { seconds: [1, 6, 25] };

/** @type {Scenario} */
async function run(_lab, { seconds }) {
  const job = setTimeout(seconds * 1000, "done");
  let done = false;
  job.then(() => (done = true));
  while (!done) await setImmediate(); // comes straight back
  return job;
}

module.exports = { run };
