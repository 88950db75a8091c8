// Reads this thread's own stack. It uses the Error of a context of its own, so it never touches the app's way of
// formatting stacks, and works where that is frozen.
"use strict";

const { findSourceMap } = require("node:module");
const path = require("node:path");
const { runInNewContext } = require("node:vm");
const { originalPosition, toPath } = require("./positions");
const { clip } = require("../transport/protocol");

/** @typedef {import("../transport/protocol").RawFrame} RawFrame */

const MAX_FRAMES = 600;
// Of a deep stack. Its outer end has the line that began it all, such as the app's own `require`.
const KEPT = { inner: 88, outer: 40 };
const AGENT_ROOT = path.dirname(__dirname) + path.sep;
const READER = `
  Error.stackTraceLimit = ${MAX_FRAMES};
  Error.prepareStackTrace = (_, sites) => sites;
  () => {
    const holder = {};
    Error.captureStackTrace(holder);
    return holder.stack;
  }`;

/** @type {(() => NodeJS.CallSite[] | string) | undefined} */
let reader;

/**
 * The first call takes a millisecond or two.
 * @returns {NodeJS.CallSite[]}
 */
function callSites() {
  reader ??= runInNewContext(READER, {}, { filename: __filename, contextName: "looptop" });
  const stack = reader?.();
  // It is text if the app was itself in the middle of formatting a stack.
  return Array.isArray(stack) ? stack : [];
}

/**
 * Innermost first, without the agent's frames. Built-in and generated code has no file, and is left out too.
 * `inBody`: an interrupt stopped the innermost function past its first line, and not as it called the agent.
 * @returns {{frames: RawFrame[], whole: boolean, inBody: boolean}}
 */
function captureStack() {
  const sites = callSites();
  // Node parses every URL into one shared buffer. Following a source map parses some, and would spoil the app's.
  if (mayHaveMaps() && sites.some((site) => site.getFileName() === "node:internal/url")) {
    return { frames: [], whole: false, inBody: false };
  }
  /** @type {RawFrame[]} */
  const frames = [];
  let inBody = false;
  let calleeHasFile = true;
  const isDeep = sites.length > KEPT.inner + KEPT.outer;
  for (const site of isDeep ? [...sites.slice(0, KEPT.inner), ...sites.slice(-KEPT.outer)] : sites) {
    const file = site.getFileName();
    // An async frame is a caller that awaits this code, and is not running.
    if (file && !file.startsWith(AGENT_ROOT) && !site.isAsync()) {
      if (!frames.length) inBody = !calleeHasFile && site.getLineNumber() !== site.getEnclosingLineNumber();
      frames.push(describe(site, file));
    }
    calleeHasFile = Boolean(file);
  }
  return { frames, whole: sites.length < MAX_FRAMES, inBody };
}

/** Before Node 20.7, it does not say. */
const mayHaveMaps = () => process.sourceMapsEnabled !== false;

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
  const isOwn = !file.startsWith("node:") && !file.includes("/node_modules/");
  const map = isOwn && mayHaveMaps() ? findSourceMap(file) : undefined;
  const original = map && originalPosition(map, line, column, file);
  return original ? [clip(original.file), original.line, name, 0] : [clip(toPath(file)), line, name, column];
}

module.exports = { AGENT_ROOT, callSites, captureStack, describe };
