// Reads this thread's own stack. It uses the Error of a context of its own, so it never touches the app's way of
// formatting stacks, and works where that is frozen.
"use strict";

const { findSourceMap } = require("node:module");
const vm = require("node:vm");
const { AGENT_ROOT } = require("../failures");
const { MINIFIED_COLUMN, originalPosition, toPath } = require("./positions");
const { ownUsage } = require("./thread_clock");
const { clip, now } = require("../transport/protocol");

/** @typedef {import("../transport/protocol").RawFrame} RawFrame */

const MAX_FRAMES = 600;
// How many frames of a deep stack are kept. The outer end has the line that began it all, such as the app's `require`.
const KEPT = { inner: 88, outer: 40 };
// A stack usually takes far less than this. But inside a promise job V8 follows a chain of `then`s to its end, whatever
// the limit on frames, and a long chain takes tens of milliseconds each time.
const COSTLY_MS = 2;
// One stack this costly pauses the sampling. A cheaper one must come twice in a row, since the CPU clock may include
// other threads.
const VERY_COSTLY_MS = 8;
const COSTLY_SHARE = 0.03; // the largest share of the thread's time that costly stacks may take
const ONE_OFF_MS = 5000; // the first costly stack in this time is ignored, since a collection may have slowed it
// With --expose-gc, an interrupt can land while V8 makes another context. Reading a global of an ordinary vm context
// then crashes the process. A plain one is safe, and came with Node 20.18 and 22.8.
const PLAIN_GLOBAL = vm.constants?.DONT_CONTEXTIFY;
// What stands between the start of a function and its name, or else its parameters.
const HEADS = ["", "async ", "static ", "function ", "async function "];
const NAMELESS_HEADS = ["", "function", "function "];
const LONGEST_MINIFIED_HEAD = "async function abcd".length;
const READER = `
  Error.prepareStackTrace = (_, sites) => sites;
  (limit) => {
    const holder = {};
    Error.stackTraceLimit = limit;
    Error.captureStackTrace(holder);
    return holder.stack;
  }`;

/** @type {((limit: number) => NodeJS.CallSite[] | string) | undefined} */
let reader;
let costlyAt = -Infinity;
let wasCostly = false;
let pausedUntil = 0;

/** The first call takes a millisecond or two. */
function prepareReader() {
  if (!PLAIN_GLOBAL && "gc" in globalThis) return undefined;
  reader ??= vm.runInContext(READER, vm.createContext(PLAIN_GLOBAL ?? {}, { name: "looptop" }), __filename);
  return reader;
}

/**
 * Unlike `callSites`, this never pauses after a costly stack, so the caller must limit the cost.
 * @param {number} limit
 * @returns {NodeJS.CallSite[]}
 */
function innermostSites(limit) {
  const stack = prepareReader()?.(limit);
  return Array.isArray(stack) ? stack : []; // it is text if the app was itself in the middle of formatting a stack
}

/** Returns the stack's call sites. After costly stacks, it returns none for a while. */
function callSites() {
  prepareReader();
  const began = now();
  if (began < pausedUntil) return [];
  // Only a second costly stack needs the CPU clock, which tells it from a wait for a core.
  const cpuBefore = began - costlyAt < ONE_OFF_MS ? ownUsage() : Infinity;
  const stack = innermostSites(MAX_FRAMES);
  const ended = now();
  if (ended - began >= COSTLY_MS) {
    const spentMs = Math.min(ended - began, ownUsage() - cpuBefore);
    if (spentMs >= (wasCostly ? COSTLY_MS : VERY_COSTLY_MS)) pausedUntil = ended + spentMs / COSTLY_SHARE;
    costlyAt = Math.max(ended, pausedUntil);
  }
  wasCostly = ended - began >= COSTLY_MS;
  return stack;
}

/**
 * Innermost first, without the agent's frames. Built-in and generated code has no file, and is left out too.
 * `inBody`: an interrupt stopped the innermost function past its first line, and not as it called the agent.
 * `entering`: it stopped that function before its first statement, so the time before was not spent there.
 * @returns {{frames: RawFrame[], whole: boolean, inBody: boolean, entering: boolean}}
 */
function captureStack() {
  const sites = callSites();
  // Node parses every URL into one shared buffer. Following a source map parses some, and would spoil the app's.
  if (mayHaveMaps() && sites.some((site) => site.getFileName() === "node:internal/url")) {
    return { frames: [], whole: false, inBody: false, entering: false };
  }
  /** @type {RawFrame[]} */
  const frames = [];
  let inBody = false;
  let entering = false;
  let calleeHasFile = true;
  const isDeep = sites.length > KEPT.inner + KEPT.outer;
  for (const site of isDeep ? [...sites.slice(0, KEPT.inner), ...sites.slice(-KEPT.outer)] : sites) {
    const file = site.getFileName();
    // An async frame is a caller that awaits this code, and is not running.
    if (file && !file.startsWith(AGENT_ROOT) && !site.isAsync()) {
      if (!frames.length && !calleeHasFile) {
        inBody = site.getLineNumber() !== site.getEnclosingLineNumber() || isInMinifiedBody(site);
        entering = !inBody && isAtParameters(site);
      }
      frames.push(describe(site, file));
    }
    calleeHasFile = Boolean(file);
  }
  return { frames, whole: sites.length > 0 && sites.length < MAX_FRAMES, inBody, entering };
}

/** @param {NodeJS.CallSite} site on the first line of its function, which in minified code is its only one */
function isInMinifiedBody(site) {
  const column = Number(site.getColumnNumber());
  return column > MINIFIED_COLUMN && column - Number(site.getEnclosingColumnNumber()) > LONGEST_MINIFIED_HEAD;
}

/**
 * V8 gives the place of a function that it is entering as that of its parameters.
 * @param {NodeJS.CallSite} site on the first line of its function
 */
function isAtParameters(site) {
  const name = site.getFunctionName() ?? "";
  const offset = Number(site.getColumnNumber()) - Number(site.getEnclosingColumnNumber());
  const nameLength = name.length - name.lastIndexOf(".") - 1;
  return (
    HEADS.some(({ length }) => offset === length + nameLength) || NAMELESS_HEADS.some(({ length }) => offset === length)
  );
}

/** @param {string} file these wrap the calls that a loop may be stuck in, and hold no counts */
const isAroundApp = (file) => ["wrappers.js", "blockers.js", "sampler.js"].some((name) => file.endsWith(name));

/** Whether the interrupt stopped the app's own code. If not, the agent's or Node's state may be half updated. */
function hasInterruptedApp() {
  const files = callSites().map((site) => site.getFileName() ?? "");
  const interrupted = files.slice(files.findIndex((file) => !file.startsWith(AGENT_ROOT)));
  if (!files.length || interrupted.find(Boolean)?.startsWith("node:")) return false;
  return !interrupted.some((file) => file.startsWith(AGENT_ROOT) && !isAroundApp(file));
}

/** @param {string} file */
const mayBeMapped = (file) => !file.startsWith("node:") && !file.includes("/node_modules/");

/** Before Node 20.7 there is no `sourceMapsEnabled`, so they may be on. */
const mayHaveMaps = () => process.sourceMapsEnabled !== false;

/**
 * @param {NodeJS.CallSite} site
 * @param {string} file
 * @returns {RawFrame}
 */
const describe = (site, file) => toOriginal(rawFrame(site, file));

/**
 * Returns the frame as V8 gives it, without following a source map.
 * @param {NodeJS.CallSite} site
 * @param {string} file
 * @returns {RawFrame}
 */
function rawFrame(site, file) {
  const name = site.getFunctionName();
  /** @type {RawFrame} */
  const frame = [file, site.getLineNumber() ?? 1, clip(name || "<anonymous>"), site.getColumnNumber() ?? 1];
  if (!mayBeMapped(file)) return frame;
  const [line, column] = [site.getEnclosingLineNumber() ?? 1, site.getEnclosingColumnNumber() ?? 1];
  // A module's own code begins where its first function may, and must not get that one's name.
  if (name || line > 1 || column > 1) frame.push([line, column]);
  return frame;
}

/**
 * @param {RawFrame} frame
 * @returns {RawFrame}
 */
function toOriginal([file, line, name, column, start]) {
  // Code that was compiled in memory, as by tsx, has its map only in this thread. The watcher reads maps on disk.
  // By its path where that is enough: given a URL, Node matches a regular expression, which changes the app's RegExp.$1.
  const map = mayHaveMaps() && mayBeMapped(file) ? findSourceMap(file.includes("?") ? file : toPath(file)) : undefined;
  const original = map && originalPosition(map, line, column, file);
  const built = clip(toPath(file));
  if (!start) return original ? [clip(original.file), original.line, name, 0] : [built, line, name, column];
  if (!original) return [built, line, name, column, start];
  return [clip(original.file), original.line, name, 0, [start[0], start[1], built]];
}

module.exports = { callSites, captureStack, describe, hasInterruptedApp, innermostSites, rawFrame, toOriginal };
