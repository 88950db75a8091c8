const { addRoots } = require("./_work");

const TITLE = "The same computation, in a worker";
const WATCH = "The loop stays free: every heartbeat fires, and ELU stays near zero.";
const ROLE = "fix";
const PARTNER = "blocking";
const KEY = "w";
const PARAMETERS = { work_ms: [100, 1400, 10000] };

/** @type {Scenario} */
async function run(lab, { work_ms }) {
  const steps = lab.steps(work_ms);
  // The pool's Worker is already warm.
  return await lab.pool.run(addRoots, steps);
}

module.exports = { run };
