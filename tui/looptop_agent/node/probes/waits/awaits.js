// Finds the await at which a route stops. A pending promise shows no stack, so one later request to it is traced.
"use strict";

const { createHook, executionAsyncId } = require("node:async_hooks");
const { failed } = require("../../failures");
const { clip, now } = require("../../transport/protocol");
const { Allowance } = require("../allowance");
const { Requests } = require("../routes/requests");
const { appSites, isOwn, packageOf, toFrames } = require("./frames");

/** @typedef {import("../routes/request").Request} Request */
/** @typedef {{stack: import("./frames").RawFrame[], on: string}} Stop */
/**
 * @typedef {object} Step what is known of one promise, without holding it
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
  /** @type {Map<number, Step>} by the promise's async id */
  steps = new Map();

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
  allowed = false;
  /** @type {Set<string>} the routes whose requests wait long */
  #suspects = new Set();
  /** @type {Map<string, Trace>} by route */
  #traces = new Map();
  /** @type {Map<string, Stop>} by route */
  #stops = new Map();
  #allowance = new Allowance(STACKS_PER_SECOND, BURST);
  // Not v8.promiseHooks: beside another hook, they make a stack overflow fatal.
  #hook = createHook({
    init: (id, type, triggerId) => this.#onInit(id, type, triggerId),
    promiseResolve: (id) => this.#onResolve(id),
  });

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
      if (request.endedAt !== null || request.stage() === "answering" || request.route() !== route) {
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
    if (Requests.active) Requests.active.following.isTraced = wanted && this.allowed;
    if (wanted && this.allowed) {
      this.#hook.enable();
    } else {
      this.#hook.disable();
      this.#traces.clear();
    }
  }

  /**
   * @param {number} id
   * @param {string} type
   * @param {number} triggerId for an await or a then, the promise that it waits for
   */
  #onInit(id, type, triggerId) {
    try {
      const request = Requests.active?.current();
      if (!request?.followed) return;
      request.movedAt = now();
      const trace = type === "PROMISE" && this.#traceOf(request);
      if (trace) this.#record(trace, id, triggerId === executionAsyncId() ? undefined : triggerId);
    } catch (error) {
      failed.waits = error; // if it were thrown, Node would end the process
    }
  }

  /** @param {number} id */
  #onResolve(id) {
    if (!this.#traces.size) return;
    for (const trace of this.#traces.values()) {
      const step = trace.steps.get(id);
      if (step) trace.pending.delete(step);
    }
  }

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
   * @param {number} id
   * @param {number} [awaitedId]
   */
  #record(trace, id, awaitedId) {
    // With a step missing, another would be taken for the innermost.
    if (trace.steps.size >= BURST || !this.#allowance.take()) return void this.#traces.delete(trace.request.route());
    const sites = appSites();
    if (!sites.length) return void this.#traces.delete(trace.request.route());
    const running = sites.find((site) => site.getFileName());
    const maker =
      running && !sites[0].isConstructor()
        ? `${running.getFileName()}:${running.getEnclosingLineNumber()}:${running.getEnclosingColumnNumber()}`
        : "";
    const step = { frames: toFrames(sites), maker, awaited: trace.steps.get(awaitedId ?? -1) };
    trace.steps.set(id, step);
    if (awaitedId) trace.pending.add(step);
  }
}

module.exports = { Awaits };
