const TITLE = "One long computation";
const WATCH = "The loop freezes: no heartbeat fires and no request is answered until the sum is done.";
const PARTNER = "chunked";
const KEY = "b";

/** @param {Lab} lab */
async function run({ steps }) {
  let total = 0;
  // No await in here, so nothing else gets a turn.
  for (let n = 0; n < steps; n++) total += Math.floor(Math.sqrt(n));
  return total;
}

module.exports = { run };
