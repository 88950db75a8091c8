const { setTimeout } = require("node:timers/promises");

const TITLE = "Awaiting the job itself";
const WATCH = "The wait is as long, and the loop sleeps through it: ELU stays near zero.";
const ROLE = "fix";
const PARTNER = "spin";
const PARAMETERS = { seconds: [1, 6, 25] };

/** @type {Scenario} */
async function run(_lab, { seconds }) {
  const job = setTimeout(seconds * 1000, "done");
  return await job; // woken once, when it ends
}

module.exports = { run };
