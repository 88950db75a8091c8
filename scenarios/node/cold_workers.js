const { addRoots } = require("./_work");

const TITLE = "A new worker for every job";
const WATCH = "Look at the total: starting a worker costs far more than the 2 ms job.";
const ROLE = "problem";
const PARTNER = "pooled-workers";
const PARAMETERS = { jobs: [2, 12, 40] };

/** @type {Scenario} */
async function run(lab, { jobs }) {
  let total = 0;
  for (let job = 0; job < jobs; job++) {
    const pool = lab.newPool(); // a new Worker
    total += await pool.run(addRoots, lab.steps(2));
    pool.close();
  }
  return total;
}

module.exports = { run };
