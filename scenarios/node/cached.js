const { oneClient } = require("./_shop");

const TITLE = "The same sum, worked out once";
const WATCH = "More requests are answered, and the loop is idle for most of the time.";
const ROLE = "fix";
const PARTNER = "hot-path";
const PARAMETERS = { seconds: [1, 7, 25] };

/** @type {Scenario} */
async function run(lab, { seconds }) {
  let cached = 0;
  const search = () => (cached ||= rank(lab.steps(12)));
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
