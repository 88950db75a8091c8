const { chargeCard, runtimeReports } = require("./_neighbours");

const TITLE = "An error that nobody awaits";
const WATCH = "The caller sees nothing wrong. Only the runtime reports it, and the process survives.";
const ROLE = "problem";
const PARTNER = "handled-error";

/** @type {Scenario} */
async function run(lab) {
  // Without this listener, Node would exit.
  const listening = runtimeReports(lab);
  chargeCard(); // and nobody ever awaits it
  await listening;
  lab.emit("The caller saw no error.");
  return "still serving";
}

module.exports = { run };
