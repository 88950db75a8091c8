const { oneClient } = require("./_shop");

const TITLE = "The same sum for every request";
const WATCH = "No callback is long enough to be a stall, yet the loop is always busy. Top names the line.";
const ROLE = "problem";
const PARTNER = "cached";
const PARAMETERS = { seconds: [1, 7, 25] };

/** @type {Scenario} */
async function run(lab, { seconds }) {
  const search = () => rank(lab.steps(12));
  return oneClient(lab, seconds, search);
}

/** @type {(products: number) => number} */
function rank(products) {
  let total = 0;
  for (let n = 0; n < products; n++) {
    total += Math.floor(Math.sqrt(n));
  }
  return total;
}

module.exports = { run };
