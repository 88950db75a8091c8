const { setImmediate } = require("node:timers/promises");

const TITLE = "The same computation, in chunks";
const WATCH = "The loop is as busy as before, but it breathes: lag is about one chunk.";
const PARTNER = "blocking";
const KEY = "c";

/** @param {Lab} lab */
async function run({ steps, stepsPerMs }) {
  let total = 0;
  const chunk = 10 * stepsPerMs; // about 10 ms of work
  for (let start = 0; start < steps; start += chunk) {
    const end = Math.min(start + chunk, steps);
    for (let n = start; n < end; n++) total += Math.floor(Math.sqrt(n));
    await setImmediate(); // timers and I/O get a turn
  }
  return total;
}

module.exports = { run };
