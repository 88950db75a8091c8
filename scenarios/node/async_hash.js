const pbkdf2 = require("node:util").promisify(require("node:crypto").pbkdf2);
const { setTimeout } = require("node:timers/promises");

const TITLE = "The same hashes, in a thread";
const WATCH = "The thread pool does the hashing, and the loop stays free.";
const ROLE = "fix";
const PARTNER = "sync-hash";
const PARAMETERS = { hash_ms: [20, 300, 2000] };

/** @type {Scenario} */
async function run(lab, { hash_ms }) {
  const rounds = lab.hashRounds(hash_ms);
  let key = Buffer.from("secret");
  for (let login = 0; login < 4; login++) {
    key = await pbkdf2(key, "salt", rounds, 8, "sha256");
    await setTimeout(30);
  }
  return key.toString("hex");
}

module.exports = { run };
