const { setImmediate } = require("node:timers/promises");

const TITLE = "The same computation, in chunks";
const WATCH = "The loop is as busy as before, but it breathes: lag is about one chunk.";
const ROLE = "fix";
const PARTNER = "blocking";
const KEY = "c";
const PARAMETERS = { work_ms: [100, 1400, 10000], chunk_ms: [1, 10, 500] };

/** @type {Scenario} */
async function run(lab, { work_ms, chunk_ms }) {
  const steps = lab.steps(work_ms);
  const size = lab.steps(chunk_ms);
  let total = 0;
  for (let start = 0; start < steps; start += size) {
    const end = Math.min(start + size, steps);
    for (let n = start; n < end; n++) {
      total += Math.floor(Math.sqrt(n));
    }
    await setImmediate(); // timers and I/O get a turn
  }
  return total;
}

module.exports = { run };
