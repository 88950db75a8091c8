const { oneClient } = require("./_shop");

const TITLE = "The same sum for every request";
const WATCH = "No callback is long enough to be a stall, yet the loop is always busy. Top names the line.";
const ROLE = "problem";
const PARTNER = "cached";
const PARAMETERS = { requests: [100, 500, 1000] };

/** @type {(products: number) => number} */
function rank(products) {
  let total = 0;
  for (let n = 0; n < products; n++) {
    total += Math.floor(Math.sqrt(n));
  }
  return total;
}

/** @type {Scenario} */
async function run(lab, { requests }) {
  const search = () => rank(lab.steps(12));
  return oneClient(lab, requests, search);
}

module.exports = { run };
