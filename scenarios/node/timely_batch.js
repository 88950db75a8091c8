const { Publisher } = require("./_neighbours");
const { addRoots } = require("./_work");

const TITLE = "The same work, off the loop";
const WATCH = "The publisher's timer fires, so the message leaves with the next flush.";
const ROLE = "fix";
const PARTNER = "late-batch";
const PARAMETERS = { work_ms: [100, 2000, 10000] };

/** @type {Scenario} */
async function run(lab, { work_ms }) {
  const publisher = new Publisher(lab);
  publisher.send("order placed"); // only queues it
  const steps = lab.steps(work_ms);
  const total = await lab.pool.run(addRoots, steps);
  await publisher.close();
  return total;
}

module.exports = { run };
