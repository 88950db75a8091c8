const TITLE = "One long computation";
const WATCH = "The loop freezes: no heartbeat fires and no request is answered until the sum is done.";
const ROLE = "problem";
const PARTNER = "chunked";
const KEY = "b";
const PARAMETERS = { work_ms: [100, 1400, 10000] };

/** @type {Scenario} */
async function run(lab, { work_ms }) {
  const steps = lab.steps(work_ms);
  let total = 0;
  // No await, so nothing else gets a turn.
  for (let n = 0; n < steps; n++) {
    total += Math.floor(Math.sqrt(n));
  }
  return total;
}

module.exports = { run };
