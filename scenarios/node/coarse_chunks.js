const { setImmediate } = require("node:timers/promises");

const TITLE = "Chunks that are too large";
const WATCH = "Lag follows the chunk: each one is a stall of its own.";
const ROLE = "problem";
const PARTNER = "chunked";
const PARAMETERS = { work_ms: [100, 1400, 10000], chunk_ms: [20, 200, 1000] };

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
    await setImmediate(); // too seldom
  }
  return total;
}

module.exports = { run };
