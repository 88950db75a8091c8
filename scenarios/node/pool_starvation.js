const pbkdf2 = require("node:util").promisify(require("node:crypto").pbkdf2);
const { POOL_THREADS, readAndLookUp } = require("./_neighbours");

const TITLE = "Slow jobs fill the thread pool";
const WATCH = "Lag stays flat, yet a file read and a lookup queue behind the slow jobs.";
const ROLE = "problem";
const PARTNER = "pool-limited";
const PARAMETERS = { job_ms: [20, 150, 1000] };

/** @type {Scenario} */
async function run(lab, { job_ms }) {
  const rounds = lab.hashRounds(job_ms);
  const slowJob = () => pbkdf2("secret", "salt", rounds, 8, "sha256");
  // All at once: they take every thread.
  const jobs = Array.from({ length: 4 * POOL_THREADS }, slowJob);
  await Promise.all([...jobs, readAndLookUp(lab)]);
  return jobs.length;
}

module.exports = { run };
