const { farAway, visit } = require("./_far");

const TITLE = "Three awaits in a row";
const WATCH = "None needs another's answer, yet their times add up. Routes gives each its line.";
const ROLE = "problem";
const PARTNER = "side-by-side";
const PARAMETERS = { seconds: [1, 6, 25] };

/** @type {Scenario} */
async function run(lab, { seconds }) {
  const ask = await farAway(lab, 120);
  async function order() {
    const stock = await ask(["stock"]);
    const rates = await ask(["rates"]);
    const taxes = await ask(["taxes"]);
    return [stock, rates, taxes].flat();
  }
  return visit(lab, seconds, "/order", order);
}

module.exports = { run };
