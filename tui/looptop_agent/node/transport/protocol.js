// The agent's side of the wire format. Times are milliseconds on the monotonic clock.
"use strict";

const { performance } = require("node:perf_hooks");

/** @typedef {{type: string, [field: string]: any}} Message */
/** @typedef {[file: string, line: number, name: string, column?: number]} Frame */
/**
 * A column of 0 means that the frame is already mapped. `start` is where its function begins in the built code, from
 * which a source map gives the function's real name.
 * @typedef {[file: string, line: number, name: string, column: number, start?: Start]} RawFrame
 * @typedef {[line: number, column: number, builtFile?: string]} Start
 */

// Bound now, so that the real clock is out of reach of libraries that fake time.
const elapsed = performance.now.bind(performance);
elapsed(); // the first call is slow, and would skew the origin
const ORIGIN = Number(process.hrtime.bigint()) / 1e6 - elapsed();

const now = () => ORIGIN + elapsed();

/** @param {number} ms */
const round = (ms) => Math.round(ms * 100) / 100;

const MAX_TEXT = 500;

/**
 * Readers refuse half of a surrogate pair, which cutting may leave.
 * @param {unknown} value
 */
const clip = (value) => String(value).slice(0, MAX_TEXT).toWellFormed();

module.exports = {
  AGENT_KEY: "looptop.agent",
  BATCH_MS: 100,
  DEFAULT_THRESHOLD_MS: 50,
  DOZE_MS: 1000, // a dozing loop still wakes this often, for its counters
  EXIT_FLUSH_MS: 250,
  HEARTBEAT_MS: 10,
  ORIGIN,
  VERSION: 1,
  clip,
  now,
  round,
};
