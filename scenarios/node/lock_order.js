const { setTimeout } = require("node:timers/promises");
const { Semaphore, clients } = require("./_shop");

const TITLE = "The same locks, in one order";
const WATCH = "A request may wait for a lock, but its holder always goes on. All are answered.";
const ROLE = "fix";
const PARTNER = "deadlock";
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
    "/refunds": () => withBoth(stock, till), // always stock first
  });
}

module.exports = { run };
