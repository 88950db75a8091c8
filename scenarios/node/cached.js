const { oneClient } = require("./_shop");

const TITLE = "The same sum, worked out once";
const WATCH = "The answers are the same, and the loop is idle for most of the time.";
const ROLE = "fix";
const PARTNER = "hot-path";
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
  let cached = 0;
  const search = () => (cached ||= rank(lab.steps(12)));
  return oneClient(lab, requests, search);
}

module.exports = { run };
