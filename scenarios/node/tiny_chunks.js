const { setImmediate } = require("node:timers/promises");

const TITLE = "Chunks that are too small";
const WATCH = "Lag is gone, but the total grows: the pauses cost more than the work.";
const ROLE = "fix";
const PARTNER = "coarse-chunks";
const PARAMETERS = { work_ms: [100, 1400, 10000], chunk_ms: [0.001, 0.002, 1] };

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
    await setImmediate(); // too often
  }
  return total;
}

module.exports = { run };
