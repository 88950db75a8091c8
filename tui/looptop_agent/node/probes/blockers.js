// Wraps the native calls that are known to block, since a stack sample cannot see into them.
// A wrapper keeps the function's name, length and properties.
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
 * @property {(input: unknown) => "slow" | "may-hang" | "quick"} risk what is known before the call
 * @property {boolean} traced whether --trace-sync-io lists it
 */
/** @typedef {import("./sampler").Sampler} Sampler */
/** @typedef {(original: Function, blocker: Blocker, hook: {sampler: Sampler | null}) => Function} Wrap */

const BIG_TEXT = 1024 * 1024;
const FILE_CALLS_THAT_MAY_HANG = /^(open|read|write|append|copy|cp|rm|glob|fsync|fdatasync)/;
const QUICK_CRYPTO = /^(randomFill|hkdf|generateKey)Sync$/;

const slow = () => /** @type {const} */ ("slow");
const mayHang = () => /** @type {const} */ ("may-hang");
const quick = () => /** @type {const} */ ("quick");
/** @type {Blocker["risk"]} */
const bySize = (input) => (typeof input === "string" && input.length >= BIG_TEXT ? "slow" : "quick");

/** @param {object} module */
const syncCalls = (module) => Object.keys(module).filter((key) => key.endsWith("Sync"));

/** @returns {Generator<[owner: object, key: string, blocker: Blocker]>} */
function* blockers() {
  yield [JSON, "parse", { name: "JSON.parse", risk: bySize, traced: false }];
  yield [JSON, "stringify", { name: "JSON.stringify", risk: quick, traced: false }];
  yield [crypto.Hash.prototype, "update", { name: "hash.update", risk: bySize, traced: false }];
  yield [crypto, "hash", { name: "crypto.hash", risk: bySize, traced: false }];
  yield [globalThis, "structuredClone", { name: "structuredClone", risk: quick, traced: false }];
  yield [v8, "serialize", { name: "v8.serialize", risk: quick, traced: false }];
  yield [v8, "deserialize", { name: "v8.deserialize", risk: quick, traced: false }];
  for (const key of syncCalls(fs)) {
    yield [fs, key, { name: `fs.${key}`, risk: FILE_CALLS_THAT_MAY_HANG.test(key) ? mayHang : quick, traced: true }];
  }
  for (const key of syncCalls(crypto)) {
    const isQuick = QUICK_CRYPTO.test(key);
    yield [crypto, key, { name: `crypto.${key}`, risk: isQuick ? quick : slow, traced: !isQuick }];
  }
  for (const key of syncCalls(zlib)) {
    yield [zlib, key, { name: `zlib.${key}`, risk: mayHang, traced: true }];
  }
  for (const key of syncCalls(childProcess)) {
    yield [childProcess, key, { name: `child_process.${key}`, risk: slow, traced: true }];
  }
}

/**
 * @param {Sampler} sampler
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
 * @param {Sampler} sampler
 */
function wrap(owner, key, blocker, sampler) {
  const original = Reflect.get(owner, key);
  if (typeof original !== "function") return () => {};
  const hook = { sampler: /** @type {Sampler | null} */ (sampler) };
  // Servers call JSON for every request, and V8 cannot optimize a call through a Proxy.
  const wrapper = (owner === JSON ? wrapJson : wrapInProxy)(original, blocker, hook);
  Reflect.set(owner, key, wrapper);
  return () => {
    hook.sampler = null; // for those who kept the wrapper, or wrapped it in turn
    if (Reflect.get(owner, key) === wrapper) Reflect.set(owner, key, original);
  };
}

/** @type {Wrap} */
function wrapInProxy(original, blocker, hook) {
  return new Proxy(original, {
    apply(target, self, args) {
      const { sampler } = hook;
      if (sampler?.call !== null) return Reflect.apply(target, self, args);
      sampler.enter(blocker, args[0]);
      try {
        return Reflect.apply(target, self, args);
      } finally {
        sampler.leave();
      }
    },
  });
}

/** @type {Wrap} */
function wrapJson(original, blocker, hook) {
  const wrapper = (/** @type {unknown[]} */ ...args) => {
    const { sampler } = hook;
    if (sampler?.call !== null) return Reflect.apply(original, JSON, args);
    sampler.enter(blocker, args[0]);
    try {
      return Reflect.apply(original, JSON, args);
    } finally {
      sampler.leave();
    }
  };
  // Once bound it shows no source, like the built-in.
  return Object.defineProperties(wrapper.bind(null), Object.getOwnPropertyDescriptors(original));
}

module.exports = { wrapBlockers };
