const { setTimeout } = require("node:timers/promises");
const { Semaphore, clients } = require("./_shop");

const TITLE = "Two locks, taken in both orders";
const WATCH = "The loop is idle, yet no order is answered. These locks are only promises, so the finding is stuck.";
const ROLE = "problem";
const PARTNER = "lock-order";
const PARAMETERS = { seconds: [1, 8, 25] };

/** @type {(first: Semaphore, second: Semaphore) => Promise<void>} */
async function withBoth(first, second) {
  await first.acquire();
  await setTimeout(50);
  await second.acquire();
  second.release();
  first.release();
}

/** @type {Scenario} */
async function run(lab, { seconds }) {
  const [stock, till] = [new Semaphore(), new Semaphore()];
  return clients(lab, seconds, 4, {
    "/orders": () => withBoth(stock, till),
    "/refunds": () => withBoth(till, stock), // the other way round
  });
}

module.exports = { run };
