const { setTimeout } = require("node:timers/promises");

const TITLE = "A pattern that backtracks";
const WATCH = "Each added character doubles the time, and the loop waits for all of it.";
const ROLE = "problem";
const PARTNER = "safe-regex";
const PARAMETERS = { n: [20, 27, 30] };

/** @type {Scenario} */
async function run(lab, { n }) {
  // It tries every way to split the a's.
  const pattern = /^(a+)+$/;
  pattern.test("a"); // V8 compiles it after one use
  let refused = 0;
  for (let length = 20; length <= n; length++) {
    const stop = lab.stopwatch(`n = ${length}`);
    if (!pattern.test(`${"a".repeat(length)}!`)) refused++;
    stop();
    await setTimeout(30);
  }
  return refused;
}

module.exports = { run };
