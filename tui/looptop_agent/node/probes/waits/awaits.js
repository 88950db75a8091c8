// Finds the await at which a route stops. A pending promise shows no stack, so one later request to it is traced.
"use strict";

const { promiseHooks } = require("node:v8");
const { clip, now } = require("../../transport/protocol");
const { Allowance } = require("../allowance");
const { Requests } = require("../routes/requests");
const { appSites, isOwn, packageOf, toFrames } = require("./frames");

/** @typedef {import("../routes/request").Request} Request */
/** @typedef {{stack: import("./frames").RawFrame[], on: string}} Stop */
/**
 * @typedef {object} Step what is known of one promise, without holding it
 * @property {Trace} trace
 * @property {import("./frames").RawFrame[]} frames
 * @property {string} maker the function that made it; none if a constructor did
 * @property {Step | undefined} awaited
 */

const STACKS_PER_SECOND = 40;
const BURST = 1000;
const ENOUGH_TO_BEGIN = 200;
const MAX_TRACES = 8;

class Trace {
  /** @type {Set<Step>} awaits and thens that have not run, oldest first */
  pending = new Set();

  /** @param {Request} request */
  constructor(request) {
    this.request = request;
  }

  /** @returns {Stop | undefined} */
  innermost() {
    const steps = [...this.pending];
    /** @param {Step} step whether it only waits for another of them */
    const isOuter = ({ awaited }, /** @type {number} */ index) =>
      awaited &&
      (this.pending.has(awaited) ||
        steps.some(({ maker }, other) => other !== index && maker && maker === awaited.maker));
    const inner = steps.filter((step, index) => !isOuter(step, index)).map(describe);
    return (inner.length ? inner : steps.map(describe)).findLast(({ stack }) => stack.some(isOwn));
  }
}

/**
 * @param {Step} step
 * @returns {Stop}
 */
function describe({ frames, awaited }) {
  const made = awaited?.frames ?? [];
  const inLibrary = made.slice(0, Math.max(made.findIndex(isOwn), 0));
  // A promise that is returned is awaited by a framework, or by nothing with a line.
  const stack = frames[0] && isOwn(frames[0]) ? [...inLibrary, ...frames] : made.some(isOwn) ? made : frames;
  const called = stack[stack.findIndex(isOwn) - 1];
  const library =
    called && (packageOf(called[0]) ?? (called[0].includes("undici") || called[2] === "fetch" ? "fetch" : ""));
  return { stack, on: clip(library || "Promise") };
}

class Awaits {
  /** @type {Set<string>} the routes whose requests wait long */
  #suspects = new Set();
  /** @type {Map<string, Trace>} by route */
  #traces = new Map();
  /** @type {Map<string, Stop>} by route */
  #stops = new Map();
  /** @type {WeakMap<object, Step>} by promise */
  #steps = new WeakMap();
  #allowance = new Allowance(STACKS_PER_SECOND, BURST);
  /** @type {Function | null} */
  #unhook = null;

  /** @param {string} route */
  stopOf(route) {
    return this.#stops.get(route);
  }

  /** @param {number} elapsedMs */
  refill(elapsedMs) {
    this.#allowance.refill(elapsedMs);
  }

  /**
   * @param {Set<string>} suspects
   * @param {number} settledMs an await that has lasted this long is taken for the one where its route stops
   */
  update(suspects, settledMs) {
    this.#suspects = suspects;
    for (const route of this.#stops.keys()) if (!suspects.has(route)) this.#stops.delete(route);
    for (const [route, trace] of this.#traces) {
      const { request } = trace;
      if (request.endedAt !== null || request.response.headersSent || request.route() !== route) {
        this.#traces.delete(route);
      } else if (now() - request.movedAt >= settledMs) {
        const stop = trace.innermost();
        if (stop) this.#stops.set(route, stop);
        else this.#traces.delete(route); // it waits for a callback, and the next may not
      } else {
        this.#stops.delete(route);
      }
    }
  }

  /** @param {boolean} wanted while it is on, every promise in the thread costs a little more */
  hook(wanted) {
    if (wanted) {
      this.#unhook ??= promiseHooks.createHook({ init: this.#onInit, settled: this.#onSettled });
    } else {
      this.#unhook?.();
      this.#unhook = null;
      this.#traces.clear();
    }
  }

  /** @type {(promise: object, parent?: object) => void} */
  #onInit = (promise, parent) => {
    try {
      const request = Requests.active?.current();
      if (!request) return;
      request.movedAt = now();
      const trace = this.#traceOf(request);
      if (trace) this.#record(trace, promise, parent);
    } catch {
      // Node would end the process.
    }
  };

  #onSettled = (/** @type {object} */ promise) => {
    const step = this.#steps.get(promise);
    step?.trace.pending.delete(step);
  };

  /** @param {Request} request */
  #traceOf(request) {
    const route = request.route();
    const trace = this.#traces.get(route);
    if (trace && trace.request.endedAt === null) return trace.request === request ? trace : undefined;
    if (!this.#suspects.has(route) || this.#allowance.left < ENOUGH_TO_BEGIN) return undefined;
    if (!trace && this.#traces.size >= MAX_TRACES) return undefined;
    this.#traces.set(route, new Trace(request));
    return this.#traces.get(route);
  }

  /**
   * @param {Trace} trace
   * @param {object} promise
   * @param {object} [parent]
   */
  #record(trace, promise, parent) {
    // With a step missing, another would be taken for the innermost.
    if (!this.#allowance.take()) return void this.#traces.delete(trace.request.route());
    const sites = appSites();
    const running = sites.find((site) => site.getFileName());
    const maker =
      running && !sites[0].isConstructor()
        ? `${running.getFileName()}:${running.getEnclosingLineNumber()}:${running.getEnclosingColumnNumber()}`
        : "";
    const step = { trace, frames: toFrames(sites), maker, awaited: parent && this.#steps.get(parent) };
    this.#steps.set(promise, step);
    if (parent) trace.pending.add(step);
  }
}

module.exports = { Awaits };
