// Two things that Node has no API for.
"use strict";

const { AsyncResource } = require("node:async_hooks");

/**
 * @param {object} object
 * @param {string} description
 * @returns {any} the key of one of Node's private properties
 */
const symbolOf = (object, description) =>
  Object.getOwnPropertySymbols(object).find((key) => key.description === description);

/** Node numbers ticks, timers and handles in order. The app's hooks see the resource end, or they would keep it. */
const nextAsyncId = () => new AsyncResource("looptop", { requireManualDestroy: true }).emitDestroy().asyncId();

module.exports = { nextAsyncId, symbolOf };
