const TITLE = "The same computation, in a worker thread";
const WATCH = "The loop stays free: every heartbeat fires, and ELU stays near zero.";
const PARTNER = "blocking";
const KEY = "w";

/** @param {number} steps */
function addRoots(steps) {
  let total = 0;
  for (let n = 0; n < steps; n++) total += Math.floor(Math.sqrt(n));
  return total;
}

/** @param {Lab} lab */
async function run({ pool, steps }) {
  return await pool.run(addRoots, steps); // in a worker_threads Worker that is already warm
}

module.exports = { run };
