const { setTimeout } = require("node:timers/promises");

const TITLE = "The same wait, awaited";
const WATCH = "It takes just as long, with no lag: the loop serves others meanwhile.";
const ROLE = "fix";
const PARTNER = "sync-sleep";
const PARAMETERS = { wait_ms: [100, 1400, 10000] };

/** @type {Scenario} */
async function run(lab, { wait_ms }) {
  const before = process.cpuUsage();
  // Like fetch, or an async driver.
  await setTimeout(wait_ms);
  const { user, system } = process.cpuUsage(before);
  lab.emit(`CPU, all threads: ${Math.round((user + system) / 1000)} ms`);
  return `waited ${wait_ms} ms`;
}

module.exports = { run };
