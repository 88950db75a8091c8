const { Publisher } = require("./_neighbours");

const TITLE = "A client that needs its timer";
const WATCH = "The publisher flushes every 100 ms, yet its message leaves seconds late.";
const ROLE = "problem";
const PARTNER = "timely-batch";
const PARAMETERS = { work_ms: [100, 2000, 10000] };

/** @type {Scenario} */
async function run(lab, { work_ms }) {
  const publisher = new Publisher(lab);
  publisher.send("order placed"); // only queues it
  const steps = lab.steps(work_ms);
  let total = 0;
  for (let n = 0; n < steps; n++) {
    total += Math.floor(Math.sqrt(n));
  }
  await publisher.close();
  return total;
}

module.exports = { run };
