const TITLE = "The same jobs, by setImmediate";
const WATCH = "The loop goes round between jobs, so the timer fires on time.";
const ROLE = "fix";
const PARTNER = "next-tick";
const PARAMETERS = { work_ms: [100, 1400, 10000] };

/** @type {Scenario} */
async function run(lab, { work_ms }) {
  setTimeout(lab.stopwatch("a 1 ms timer"), 1);
  const steps = lab.steps(1);
  let total = 0;
  await new Promise((done) => {
    const job = (left = work_ms) => {
      let sum = 0;
      for (let n = 0; n < steps; n++) sum += Math.floor(Math.sqrt(n));
      total += sum;
      setImmediate(left > 1 ? job : done, left - 1);
    };
    job();
  });
  await new Promise((done) => setTimeout(done, 1));
  return total;
}

module.exports = { run };
