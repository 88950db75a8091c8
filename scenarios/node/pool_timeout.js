const { Semaphore, askSupplier, clients } = require("./_shop");

const TITLE = "The same call, with a timeout";
const WATCH = "A call that hangs gives its connection back, so every request is answered.";
const ROLE = "fix";
const PARTNER = "exhausted-pool";
const PARAMETERS = { seconds: [1, 8, 25] };

/** @type {Scenario} */
async function run(lab, { seconds }) {
  const pool = new Semaphore(3); // connections
  /** @type {Handler} */
  async function price(n) {
    await pool.acquire();
    const soon = AbortSignal.timeout(200);
    await askSupplier(n, soon).catch(() => {});
    pool.release();
  }
  return clients(lab, seconds, 10, { "/prices": price });
}

module.exports = { run };
