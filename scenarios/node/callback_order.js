const { stat } = require("node:fs");
const { MessageChannel } = require("node:worker_threads");

const TITLE = "Who goes first";
const WATCH = "The order is the one observed in this run, and not the order of the lines.";

/** @type {(lab: Lab, from: string, done: (_?: unknown) => void) => void} */
function race(lab, from, done) {
  const order = new Set();
  const note = (/** @type {string} */ name) => () => {
    if (order.add(name).size < 7) return;
    lab.emit(`From ${from}: ${[...order].join(" → ")}`);
    done();
  };
  new MessageChannel().port1.once("close", note("close (close phase)")).close();
  stat(".", note("I/O (poll phase)"));
  setImmediate(note("immediate (check phase)"));
  setTimeout(note("timer (timers phase)"), 0);
  Promise.resolve().then(note("promise (microtask queue)"));
  process.nextTick(note("nextTick (tick queue)"));
  note("sync")();
}

/** @type {Scenario} */
async function run(lab) {
  await new Promise((done) => race(lab, "the top level", done));
  await new Promise((done) => stat(".", () => race(lab, "an I/O callback", done)));
}

module.exports = { run };
