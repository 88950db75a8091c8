// Keeps process.nextTick fast. If a full collection finds no tick alive, V8 drops the shape of Node's tick objects, and
// after that nextTick is 5 to 10 times slower for good. The agent's allocations bring on such a collection in a server
// that is idle, so it keeps one tick of its own alive.
"use strict";

const { quietly } = require("../failures");
const { internals } = require("./internals");

const { nextTick } = process;
/** @type {object[]} */
const kept = [];

function keepOneTickAlive() {
  if (kept.length) return;
  // async_hooks.executionAsyncResource() gives the same, but from then on adds a frame below every callback.
  const running = internals()?.binding("async_wrap").execution_async_resources;
  if (running) nextTick(quietly, () => kept.push(running.at(-1)));
}

module.exports = { keepOneTickAlive };
