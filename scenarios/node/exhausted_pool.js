const { Semaphore, askSupplier, clients } = require("./_shop");

const TITLE = "A call that hangs keeps its connection";
const WATCH = "Three calls hang, and take the whole pool. Every later request waits, on an idle loop.";
const ROLE = "problem";
const PARTNER = "pool-timeout";
const PARAMETERS = { seconds: [1, 8, 25] };

/** @type {Scenario} */
async function run(lab, { seconds }) {
  const pool = new Semaphore(3); // connections
  /** @type {Handler} */
  async function price(n) {
    await pool.acquire();
    await askSupplier(n, lab.signal); // some hang
    pool.release();
  }
  return clients(lab, seconds, 10, { "/prices": price });
}

module.exports = { run };
