const TITLE = "Waiting on the loop";
const WATCH = "ELU is near 100% while CPU is near zero: blocked is not the same as computing.";
const ROLE = "problem";
const PARTNER = "awaited-io";
const PARAMETERS = { wait_ms: [100, 1400, 10000] };

/** @type {Scenario} */
async function run(lab, { wait_ms }) {
  const never = new Int32Array(new SharedArrayBuffer(4));
  const before = process.cpuUsage();
  // Like execSync, or a sync driver.
  Atomics.wait(never, 0, 0, wait_ms);
  const { user, system } = process.cpuUsage(before);
  lab.emit(`CPU, all threads: ${Math.round((user + system) / 1000)} ms`);
  return `waited ${wait_ms} ms`;
}

module.exports = { run };
