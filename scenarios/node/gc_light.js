const { setImmediate } = require("node:timers/promises");
const { collectGarbage } = require("./_collector");

const TITLE = "The same numbers, in flat arrays";
const WATCH = "The collector has next to nothing to visit, so its pauses go away.";
const ROLE = "fix";
const PARTNER = "gc-pause";
const PARAMETERS = { thousands: [1000, 5000, 8000] };

/** @type {Scenario} */
async function run(_lab, { thousands }) {
  const pages = [];
  let total = 0;
  for (let page = 0; page < thousands; page++) {
    // One object for a thousand numbers.
    pages.push(new Int32Array(1000).map((_, n) => n));
    await setImmediate();
  }
  collectGarbage(); // as when memory runs short
  for (const page of pages) {
    for (const n of page) total += n;
    await setImmediate();
  }
  return total;
}

module.exports = { run };
