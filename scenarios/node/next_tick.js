const TITLE = "A nextTick queue that refills";
const WATCH = "Every job is short, but the queue never empties, so timers and I/O never run.";
const ROLE = "problem";
const PARTNER = "set-immediate";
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
      process.nextTick(left > 1 ? job : done, left - 1);
    };
    job();
  });
  await new Promise((done) => setTimeout(done, 1));
  return total;
}

module.exports = { run };
