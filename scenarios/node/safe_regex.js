const { setTimeout } = require("node:timers/promises");

const TITLE = "The same test, without nesting";
const WATCH = "The pattern accepts the same texts, and refuses these at once.";
const ROLE = "fix";
const PARTNER = "redos";
const PARAMETERS = { n: [20, 27, 30] };

/** @type {Scenario} */
async function run(lab, { n }) {
  // There is only one way to match.
  const pattern = /^a+$/;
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
