// Finds the await at which a route stops, and whether other requests get past it.
// A pending promise shows no stack, so later requests to the route are traced, one at a time. A worker whose jobs hang
// takes no later ones, so its jobs are traced before any is slow.
"use strict";

const { createHook, executionAsyncId } = require("node:async_hooks");
const { failed } = require("../../failures");
const { now, round } = require("../../transport/protocol");
const { Allowance } = require("../allowance");
const { Requests } = require("../routes/requests");
const { appSites, siteOf } = require("./frames");
const { callbackSource } = require("./origins");
const { givesUp } = require("./timers");
const { Trace } = require("./trace");

/** @typedef {import("../routes/request").Request} Request */
/** @typedef {import("./trace").Stop} Stop */
/**
 * The routes whose requests wait long, each with the path of its oldest. One route may serve many handlers, as tRPC's
 * does, and a request for the same path is the likeliest to stop at the same await.
 * @typedef {Map<string, string>} Suspects
 */

const STACKS_PER_SECOND = 40;
const BURST = 1000;
const ENOUGH_TO_BEGIN = 200;
const ENOUGH_TO_SPARE = 400; // so that jobs, and requests for other paths, leave some for the likeliest ones
const MAX_TRACES = 8;
const MAX_SETTLED = 32;
const MAX_SITES = 500;
const SLEEP_KNOWN_MS = 60_000; // a route that was seen to sleep is not traced again for this long

class Awaits {
  allowed = false;
  /** @type {Suspects} */
  #suspects = new Map();
  /** @type {Map<string, Trace>} by route */
  #traces = new Map();
  /** @type {Map<string, Stop>} by route */
  #stops = new Map();
  /** @type {Map<string, number>} by route: when a traced request was seen to await nothing but a timer */
  #sleptAt = new Map();
  /** @type {Map<string, number>} by route: when a traced request last ended ok */
  #tracedOkAt = new Map();
  /** @type {Map<string, number>} by site: when a traced request that had awaited there last ended ok */
  #passedAt = new Map();
  /** @type {{request: Request, site: string}[]} traced requests that stand at an await, and may yet get past it */
  #settled = [];
  #allowance = new Allowance(STACKS_PER_SECOND, BURST);
  // Not v8.promiseHooks: beside another hook, they make a stack overflow fatal.
  #hook = createHook({
    init: (id, type, triggerId, resource) => this.#onInit(id, type, triggerId, resource),
    promiseResolve: (id) => this.#onResolve(id),
  });

  /** @param {string} route */
  stopOf(route) {
    return this.#stops.get(route);
  }

  /**
   * @param {string} route
   * @param {number} at
   */
  isKnownToSleep(route, at) {
    return at - (this.#sleptAt.get(route) ?? -Infinity) < SLEEP_KNOWN_MS;
  }

  /**
   * Returns the fields of a group that tell where the route stops, and when a request last got past that line.
   * @param {string} route
   * @param {number} since when its oldest request began to stand
   * @param {number} at
   */
  describe(route, since, at) {
    const stop = this.#stops.get(route);
    if (!stop) return {};
    const passedAt = this.#passedAt.get(siteOf(stop.stack));
    const watched = (this.#tracedOkAt.get(route) ?? 0) > since;
    return { stack: stop.stack, on: stop.on, passed: passedAt && round(Math.max(at - passedAt, 0)), watched };
  }

  /** @param {number} elapsedMs */
  refill(elapsedMs) {
    this.#allowance.refill(elapsedMs);
  }

  /**
   * @param {Suspects} suspects
   * @param {number} settledMs an await that has lasted this long is taken for the one where its route stops
   */
  update(suspects, settledMs) {
    this.#suspects = suspects;
    for (const [route, trace] of this.#traces) {
      const { request } = trace;
      if (request.endedAt !== null) this.#finish(route, trace);
      else if (request.route() !== route) this.#traces.delete(route);
      else if (request.stage() === "answering") this.#onAnswer(route, trace);
      else if (now() - request.movedAt >= settledMs) this.#settle(route, trace);
    }
    this.#settled = this.#settled.slice(-MAX_SETTLED).filter(({ request, site }) => {
      if (request.outcome === "ok") this.#passedAt.set(site, Number(request.endedAt));
      return request.endedAt === null;
    });
    for (const route of this.#stops.keys()) if (!suspects.has(route)) this.#stops.delete(route);
  }

  /**
   * Turns the async hook on or off. While it is on, every promise in the thread costs a little more.
   * @param {boolean} wanted
   */
  hook(wanted) {
    if (Requests.active) Requests.active.following.isTraced = wanted && this.allowed;
    if (wanted && this.allowed) {
      this.#hook.enable();
    } else {
      this.#hook.disable();
      this.#traces.clear();
      this.#settled = [];
    }
  }

  /**
   * Records this request's current await as the place where its route stops. The trace is ended, so that the next
   * request is traced and can show whether it gets past that await.
   * @param {string} route
   * @param {Trace} trace
   */
  #settle(route, trace) {
    this.#traces.delete(route);
    const stop = trace.innermost();
    if (stop) {
      this.#stops.set(route, stop);
      this.#settled.push({ request: trace.request, site: siteOf(stop.stack) });
    } else if (trace.isSleeping()) {
      this.#sleptAt.set(route, now());
    }
  }

  /**
   * Ends a trace once its answer has begun, since a stream may go on for long and its status is known already.
   * @param {string} route
   * @param {Trace} trace
   */
  #onAnswer(route, trace) {
    this.#traces.delete(route);
    if (trace.request.outcomeOfAnswer() === "ok") this.#notePassed(route, trace, now());
  }

  /**
   * @param {string} route
   * @param {Trace} trace its request has ended
   */
  #finish(route, trace) {
    this.#traces.delete(route);
    const { outcome, endedAt } = trace.request;
    if (outcome === "ok") return this.#notePassed(route, trace, Number(endedAt));
    // It failed, or its client left, before a census saw it waiting. So use the await that took most of its time.
    const stop = trace.longestStop(Number(endedAt));
    if (stop) this.#stops.set(route, stop);
  }

  /**
   * @param {string} route
   * @param {Trace} trace
   * @param {number} at
   */
  #notePassed(route, trace, at) {
    this.#tracedOkAt.set(route, at);
    if (this.#passedAt.size > MAX_SITES) this.#passedAt.clear();
    for (const site of trace.passedSites()) this.#passedAt.set(site, at);
  }

  /**
   * @param {number} id
   * @param {string} type
   * @param {number} triggerId for an await or a then, the promise that it waits for
   * @param {object} resource
   */
  #onInit(id, type, triggerId, resource) {
    try {
      const request = Requests.active?.current();
      if (!request?.followed) return;
      request.movedAt = now();
      const trace = (type === "PROMISE" || type === "Timeout") && this.#traceOf(request);
      if (!trace || (type === "Timeout" && givesUp(resource, callbackSource(resource)))) return;
      // A trace that misses a promise is dropped, since another await would be taken for the innermost.
      const sites = trace.size < BURST && this.#allowance.take() ? appSites() : [];
      if (!sites.length) this.#traces.delete(request.route());
      else if (type === "Timeout") trace.addTimer(sites);
      else trace.addPromise(id, triggerId === executionAsyncId() ? undefined : triggerId, sites);
    } catch (error) {
      failed.waits = error; // if it were thrown, Node would end the process
    }
  }

  /** @param {number} id */
  #onResolve(id) {
    if (!this.#traces.size) return;
    for (const trace of this.#traces.values()) trace.resolve(id);
  }

  /** @param {Request} request */
  #traceOf(request) {
    const route = request.route();
    const trace = this.#traces.get(route);
    if (trace && trace.request.endedAt === null) return trace.request === request ? trace : undefined;
    if (trace) this.#finish(route, trace);
    if (!this.#suspects.has(route) && !request.holdsSlot) return undefined;
    const needed = this.#suspects.get(route) === request.path() ? ENOUGH_TO_BEGIN : ENOUGH_TO_SPARE;
    if (this.#allowance.left < needed) return undefined;
    if (this.#traces.size >= MAX_TRACES) return undefined;
    this.#traces.set(route, new Trace(request));
    return this.#traces.get(route);
  }
}

module.exports = { Awaits };
