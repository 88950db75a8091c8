const { setImmediate } = require("node:timers/promises");

const TITLE = "A heap of live objects";
const WATCH = "The collector must visit them all: a stall with no line to blame.";
const ROLE = "problem";
const PARTNER = "gc-light";
const PARAMETERS = { thousands: [200, 800, 2000] };

/** @type {Scenario} */
async function run(_lab, { thousands }) {
  const pages = [];
  let total = 0;
  for (let page = 0; page < thousands; page++) {
    // An object for each number, weakly chained. The
    // collector must stop the loop to follow the links.
    const next = new WeakMap();
    let row = { n: 0 };
    for (let n = 1; n < 1000; n++) {
      const link = { n };
      next.set(link, row);
      row = link;
    }
    pages.push({ first: row, next });
    await setImmediate();
  }
  for (const { first, next } of pages) {
    for (let row = first; row; row = next.get(row)) total += row.n;
    await setImmediate();
  }
  return total;
}

module.exports = { run };
