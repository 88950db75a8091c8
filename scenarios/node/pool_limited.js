const pbkdf2 = require("node:util").promisify(require("node:crypto").pbkdf2);
const { POOL_THREADS, readAndLookUp } = require("./_neighbours");

const TITLE = "The same jobs, a few at a time";
const WATCH = "Threads are left over, so the read and the lookup are answered at once.";
const ROLE = "fix";
const PARTNER = "pool-starvation";
const PARAMETERS = { job_ms: [20, 150, 1000] };

/** @type {Scenario} */
async function run(lab, { job_ms }) {
  const rounds = lab.hashRounds(job_ms);
  const slowJob = () => pbkdf2("secret", "salt", rounds, 8, "sha256");
  let jobs = 0;
  const lane = async () => {
    for (let n = 0; n < 2 * POOL_THREADS; n++, jobs++) await slowJob();
  };
  // Two at a time: the other threads stay free.
  await Promise.all([lane(), lane(), readAndLookUp(lab)]);
  return jobs;
}

module.exports = { run };
