const { setTimeout } = require("node:timers/promises");
const { clients } = require("./_shop");

const TITLE = "The same timer, cleared with its request";
const WATCH = "The same requests are answered, and the number of timers stays flat.";
const ROLE = "fix";
const PARTNER = "leak";
const PARAMETERS = { seconds: [1, 10, 25] };

/** @type {Scenario} */
async function run(lab, { seconds }) {
  async function feed() {
    const timer = setInterval(() => "ping", 30_000);
    try {
      await setTimeout(10);
    } finally {
      clearInterval(timer);
    }
  }
  return clients(lab, seconds, 50, { "/feeds": feed });
}

module.exports = { run };
