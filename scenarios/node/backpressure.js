const { setImmediate } = require("node:timers/promises");
const { spin } = require("./_work");

const TITLE = "The same jobs, let in two at a time";
const WATCH = "The sender waits for room, so a turn stays short however fast jobs come.";
const ROLE = "fix";
const PARTNER = "backlog";
const PARAMETERS = { jobs: [100, 500, 2000] };

/** @type {Scenario} */
async function run(_lab, { jobs }) {
  const job = () => spin(0.003);
  const started = [];
  for (let n = 0; n < jobs; n++) {
    await started[n - 2]; // the sender waits for room
    started.push(setImmediate().then(job));
  }
  return (await Promise.all(started)).length;
}

module.exports = { run };
