const { chargeCard, runtimeReports } = require("./_neighbours");

const TITLE = "The same error, awaited";
const WATCH = "The caller gets the error where it can act on it, and the runtime has nothing to report.";
const ROLE = "fix";
const PARTNER = "lost-error";

/** @type {Scenario} */
async function run(lab) {
  const listening = runtimeReports(lab);
  try {
    await chargeCard();
  } catch (error) {
    lab.emit(`The caller caught: ${error}`);
  }
  await listening;
  return "still serving";
}

module.exports = { run };
