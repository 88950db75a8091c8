const { addRoots } = require("./_work");

const TITLE = "The same jobs, in a warm worker";
const WATCH = "The worker is started once, so the total is little more than the jobs.";
const ROLE = "fix";
const PARTNER = "cold-workers";
const PARAMETERS = { jobs: [2, 12, 40] };

/** @type {Scenario} */
async function run(lab, { jobs }) {
  let total = 0;
  for (let job = 0; job < jobs; job++) {
    total += await lab.pool.run(addRoots, lab.steps(2));
  }
  return total;
}

module.exports = { run };
