const TITLE = "An await that does not yield";
const WATCH = "It looks chunked, yet the loop freezes: awaiting what is already done gives it no turn.";
const ROLE = "problem";
const PARTNER = "chunked";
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
    await Promise.resolve(); // only a microtask
  }
  return total;
}

module.exports = { run };
