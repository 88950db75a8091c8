const { setImmediate } = require("node:timers/promises");
const { collectGarbage } = require("./_collector");

const TITLE = "Millions of live objects";
const WATCH = "The collector must visit them all: a stall with no line to blame.";
const ROLE = "problem";
const PARTNER = "gc-light";
const PARAMETERS = { thousands: [1000, 5000, 8000] };

/** @type {Scenario} */
async function run(_lab, { thousands }) {
  const pages = [];
  let total = 0;
  for (let page = 0; page < thousands; page++) {
    // An object for each number, and all are kept.
    pages.push(Array.from({ length: 1000 }, (_, n) => ({ n })));
    await setImmediate();
  }
  collectGarbage(); // as when memory runs short
  for (const page of pages) {
    for (const { n } of page) total += n;
    await setImmediate();
  }
  return total;
}

module.exports = { run };
