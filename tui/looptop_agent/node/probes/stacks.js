// Reads this thread's own stack, and leaves the app's way of formatting stacks as it was.
"use strict";

const { findSourceMap } = require("node:module");
const path = require("node:path");
const { originalPosition, toPath } = require("./positions");
const { clip } = require("../transport/protocol");

/** @typedef {import("../transport/protocol").RawFrame} RawFrame */

const MAX_FRAMES = 128;
const AGENT_ROOT = path.dirname(__dirname) + path.sep;
const RealError = Error;
const { captureStackTrace } = Error;

/**
 * Innermost first, without the agent's frames. Built-in and generated code has no file, and is left out too.
 * @returns {{frames: RawFrame[], whole: boolean}}
 */
function captureStack() {
  const sites = callSites();
  /** @type {RawFrame[]} */
  const frames = [];
  for (const site of sites) {
    const file = site.getFileName();
    // An async frame is a caller that awaits this code, and is not running.
    if (file && !file.startsWith(AGENT_ROOT) && !site.isAsync()) frames.push(describe(site, file));
  }
  return { frames, whole: sites.length < MAX_FRAMES };
}

/** @returns {NodeJS.CallSite[]} */
function callSites() {
  const restoreFormat = override("prepareStackTrace", (/** @type {Error} */ _, /** @type {unknown} */ sites) => sites);
  const restoreLimit = override("stackTraceLimit", MAX_FRAMES);
  try {
    const holder = { stack: undefined };
    captureStackTrace(holder);
    // It is text if the app was itself in the middle of formatting a stack.
    return Array.isArray(holder.stack) ? holder.stack : [];
  } finally {
    restoreLimit();
    restoreFormat();
  }
}

/**
 * By descriptor, so that no setter of the app's is called.
 * @param {string} name
 * @param {unknown} value
 */
function override(name, value) {
  const before = Reflect.getOwnPropertyDescriptor(RealError, name);
  Reflect.defineProperty(RealError, name, before && "value" in before ? { value } : { value, configurable: true });
  return () => (before ? Reflect.defineProperty(RealError, name, before) : Reflect.deleteProperty(RealError, name));
}

/**
 * @param {NodeJS.CallSite} site
 * @param {string} file
 * @returns {RawFrame}
 */
function describe(site, file) {
  const name = clip(site.getFunctionName() || "<anonymous>");
  const line = site.getLineNumber() ?? 1;
  const column = site.getColumnNumber() ?? 1;
  // Code that was compiled in memory, as by tsx, has its map only in this thread. The watcher reads maps on disk.
  const map = file.startsWith("node:") || file.includes("/node_modules/") ? undefined : findSourceMap(file);
  const original = map && originalPosition(map, line, column, file);
  return original ? [clip(original.file), original.line, name, 0] : [clip(toPath(file)), line, name, column];
}

module.exports = { AGENT_ROOT, callSites, captureStack, describe };
