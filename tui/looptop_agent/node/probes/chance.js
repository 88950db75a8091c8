// Random numbers that do not come from Math.random, which the app may have seeded or replaced.
"use strict";

// A Lehmer generator. Its products stay below 2 ** 53, so they are exact.
const MODULUS = 2 ** 31 - 1;
const MULTIPLIER = 48_271;

let state = 1 + Number(process.hrtime.bigint() % BigInt(MODULUS - 1));

/** A number above 0 and below 1. */
function uniform() {
  state = (state * MULTIPLIER) % MODULUS;
  return state / MODULUS;
}

module.exports = { uniform };
