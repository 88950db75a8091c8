const { pbkdf2Sync } = require("node:crypto");
const { setTimeout } = require("node:timers/promises");

const TITLE = "Hashing passwords on the loop";
const WATCH = "A password hash is slow on purpose, so every login is a stall.";
const ROLE = "problem";
const PARTNER = "async-hash";
const PARAMETERS = { hash_ms: [20, 300, 2000] };

/** @type {Scenario} */
async function run(lab, { hash_ms }) {
  const rounds = lab.hashRounds(hash_ms);
  let key = Buffer.from("secret");
  for (let login = 0; login < 4; login++) {
    key = pbkdf2Sync(key, "salt", rounds, 8, "sha256");
    await setTimeout(30);
  }
  return key.toString("hex");
}

module.exports = { run };
