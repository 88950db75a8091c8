// Wraps the native calls that are known to block, since a stack sample cannot see into them.
// A wrapper is a Proxy, so the function's name, length and properties are still its own.
"use strict";

const childProcess = require("node:child_process");
const crypto = require("node:crypto");
const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const v8 = require("node:v8");
const zlib = require("node:zlib");

/**
 * @typedef {object} Blocker
 * @property {string} name
 * @property {(args: unknown[]) => "slow" | "may-hang" | "quick"} outlook what is known before the call
 * @property {boolean} traced whether --trace-sync-io lists it
 */

const BIG_TEXT = 1024 * 1024;
const FILE_CALLS_THAT_MAY_HANG = /^(open|read|write|append|copy|cp|rm|glob|fsync|fdatasync)/;
const QUICK_CRYPTO = /^(randomFill|hkdf|generateKey)Sync$/;

const slow = () => /** @type {const} */ ("slow");
const mayHang = () => /** @type {const} */ ("may-hang");
const quick = () => /** @type {const} */ ("quick");
/** @type {Blocker["outlook"]} */
const bySize = (args) => (typeof args[0] === "string" && args[0].length >= BIG_TEXT ? "slow" : "quick");

/** @param {object} module */
const syncCalls = (module) => Object.keys(module).filter((key) => key.endsWith("Sync"));

/** @returns {Generator<[owner: object, key: string, blocker: Blocker]>} */
function* blockers() {
  yield [JSON, "parse", { name: "JSON.parse", outlook: bySize, traced: false }];
  yield [JSON, "stringify", { name: "JSON.stringify", outlook: quick, traced: false }];
  yield [crypto.Hash.prototype, "update", { name: "hash.update", outlook: bySize, traced: false }];
  yield [crypto, "hash", { name: "crypto.hash", outlook: bySize, traced: false }];
  yield [globalThis, "structuredClone", { name: "structuredClone", outlook: quick, traced: false }];
  yield [v8, "serialize", { name: "v8.serialize", outlook: quick, traced: false }];
  yield [v8, "deserialize", { name: "v8.deserialize", outlook: quick, traced: false }];
  for (const key of syncCalls(fs)) {
    yield [fs, key, { name: `fs.${key}`, outlook: FILE_CALLS_THAT_MAY_HANG.test(key) ? mayHang : quick, traced: true }];
  }
  for (const key of syncCalls(crypto)) {
    const isQuick = QUICK_CRYPTO.test(key);
    yield [crypto, key, { name: `crypto.${key}`, outlook: isQuick ? quick : slow, traced: !isQuick }];
  }
  for (const key of syncCalls(zlib)) {
    yield [zlib, key, { name: `zlib.${key}`, outlook: mayHang, traced: true }];
  }
  for (const key of syncCalls(childProcess)) {
    yield [childProcess, key, { name: `child_process.${key}`, outlook: slow, traced: true }];
  }
}

/**
 * @param {import("./sampler").Sampler} sampler
 * @returns {() => void} takes the wrappers off
 */
function wrapBlockers(sampler) {
  const unwrappers = Array.from(blockers(), ([owner, key, blocker]) => wrap(owner, key, blocker, sampler));
  syncBuiltinESMExports();
  return () => {
    for (const unwrap of unwrappers) unwrap();
    syncBuiltinESMExports();
  };
}

/**
 * @param {object} owner
 * @param {string} key
 * @param {Blocker} blocker
 * @param {import("./sampler").Sampler} sampler
 */
function wrap(owner, key, blocker, sampler) {
  const original = Reflect.get(owner, key);
  if (typeof original !== "function") return () => {};
  /** @type {ProxyHandler<Function>} */
  const handler = {
    apply(target, self, args) {
      if (sampler.call !== null) return Reflect.apply(target, self, args);
      sampler.enter(blocker, args);
      try {
        return Reflect.apply(target, self, args);
      } finally {
        sampler.leave();
      }
    },
  };
  const wrapper = new Proxy(original, handler);
  Reflect.set(owner, key, wrapper);
  return () => {
    handler.apply = undefined; // for those who kept the wrapper, or wrapped it in turn
    if (Reflect.get(owner, key) === wrapper) Reflect.set(owner, key, original);
  };
}

module.exports = { wrapBlockers };
