const { farAway, visit } = require("./_far");

const TITLE = "The same three, side by side";
const WATCH = "A request takes only as long as one of them. In Routes they share that time.";
const ROLE = "fix";
const PARTNER = "in-a-row";
const PARAMETERS = { seconds: [1, 6, 25] };

/** @type {Scenario} */
async function run(lab, { seconds }) {
  const ask = await farAway(lab, 120);
  async function order() {
    const answers = await Promise.all([ask(["stock"]), ask(["rates"]), ask(["taxes"])]);
    return answers.flat();
  }
  return visit(lab, seconds, "/order", order);
}

module.exports = { run };
