// Where timers and handles were made. A stack is costly, so each kind has a rate limit.
"use strict";

const { ChildProcess } = require("node:child_process");
const dgram = require("node:dgram");
const fs = require("node:fs");
const net = require("node:net");
const timers = require("node:timers");
const timerPromises = require("node:timers/promises");
const { Allowance } = require("../allowance");
const { hasLoaded } = require("../internals");
const { observeCalls } = require("../observe_calls");
const { Requests } = require("../routes/requests");
const { Wrappers } = require("../wrappers");
const { appSites, siteOf, toFrames } = require("./frames");
const { newestTimer } = require("./timer_lists");
const { Workers } = require("./workers");

/** @typedef {{made: import("./frames").RawFrame[], site: string, route: string | undefined}} Origin */

const STACKS_PER_SECOND = 10;
const BURST = 50;
// Any busy keep-alive agent reuses sockets all the time. It must leave this many stacks for the agents that can be full.
const KEPT_FOR_LIMITED_AGENTS = 25;
const LONG_TIMEOUT_MS = 1000;
const MAX_DURATIONS = 100;
const TELLING_SOURCE = 40; // characters. A shorter callback, such as () => {}, may stand on many lines.

const { toString: textOf } = Function.prototype;

/** @param {unknown} callback */
const sourceOf = (callback) => (typeof callback === "function" ? textOf.call(callback) : "");

/** @param {any} timer */
const callbackSource = (timer) => sourceOf(timer._onTimeout);

/** @returns {Origin} from inside a wrapper: the line and the route that called it */
function originOfCaller() {
  const made = toFrames(appSites());
  return { made, site: siteOf(made), route: Requests.active?.current()?.route() };
}

/** @param {string} source a callback's text, which identifies its line if it is long enough */
const isTelling = (source) => source.length >= TELLING_SOURCE;

/**
 * Returns a key that the timers from one line are likely to share.
 * @param {any} timer
 * @param {string} source
 */
const likeness = (timer, source = callbackSource(timer)) =>
  isTelling(source) ? source : `${timer._idleTimeout} ${source}`;

class Origins {
  /** @type {Set<string>} the likenesses of timers whose number grows */
  growing = new Set();
  /** @type {WeakMap<object, Origin>} */
  #origins = new WeakMap();
  /** @type {Allowance[]} */
  #allowances = [];
  #wrappers = new Wrappers("waits");
  #durations = new Set();
  #watchesAgents = false;
  workers = new Workers((worker) => this.set(worker, originOfCaller()));

  constructor() {
    this.#watch([timers, globalThis], "setInterval", (timer) => timer);
    this.#watch([timers, globalThis], "setTimeout", (timer) => this.#ifNotable(timer));
    this.#watch([timerPromises], "setTimeout", (_promise, _self, args) => this.#ifNotable(newestTimer(args[0])));
    this.#watch([net.Server.prototype], "listen", (server) => server);
    this.#watch([net.Socket.prototype], "connect", (socket) => {
      this.watchAgents();
      Requests.active?.libraries.onConnection(); // Node 20 publishes only the sockets of net.connect, and pg makes its own
      return socket;
    });
    this.#watch([dgram], "createSocket", (socket) => socket);
    this.#watch([ChildProcess.prototype], "spawn", (_error, child) => [child, ...(child.stdio ?? [])]);
    this.#watch([fs], "watch", (watcher) => watcher);
    this.#watch([fs], "watchFile", (watcher) => watcher);
  }

  /** @param {object} thing */
  of(thing) {
    return this.#origins.get(thing);
  }

  /**
   * A socket that an http.Agent has lent again is held by its present request, and not by the one that opened it.
   * @param {any} handle
   */
  ofHandle(handle) {
    return this.of(handle._httpMessage?.reusedSocket ? handle._httpMessage : handle);
  }

  /**
   * @param {object} thing
   * @param {Origin} origin
   */
  set(thing, origin) {
    this.#origins.set(thing, origin);
  }

  /** Wraps http.Agent, but only once the app has loaded node:http, which is slow to load. */
  watchAgents() {
    if (this.#watchesAgents || !hasLoaded("_http_agent")) return;
    this.#watchesAgents = true;
    const { prototype } = require("node:http").Agent;
    this.#watch(
      [prototype],
      "addRequest",
      (_, agent, [request], stacksLeft) =>
        (isLimited(agent) || (request.reusedSocket && stacksLeft > KEPT_FOR_LIMITED_AGENTS)) && request,
    );
  }

  /** @param {number} elapsedMs */
  refill(elapsedMs) {
    for (const allowance of this.#allowances) allowance.refill(elapsedMs);
  }

  stop() {
    this.#wrappers.remove();
    this.workers.stop();
  }

  /**
   * @param {object[]} owners
   * @param {string} key
   * @param {(result: any, self: any, args: any[], stacksLeft: number) => object | object[] | false | undefined} madeBy
   */
  #watch(owners, key, madeBy) {
    const allowance = new Allowance(STACKS_PER_SECOND, BURST);
    this.#allowances.push(allowance);
    observeCalls(this.#wrappers, owners, key, (result, self, args) => {
      const thing = allowance.left >= 1 && madeBy(result, self, args, allowance.left);
      if (!thing || !allowance.take()) return;
      const origin = originOfCaller();
      for (const each of Array.isArray(thing) ? thing : [thing]) if (each) this.set(each, origin);
    });
  }

  /**
   * Returns the timer if it is worth a stack. Most timeouts are short-lived, so those are only the first of each long
   * duration, and the ones whose number grows.
   * @param {any} timer
   */
  #ifNotable(timer) {
    if (!(timer?._idleTimeout >= LONG_TIMEOUT_MS)) return undefined;
    const durations = this.#durations;
    if (durations.size < MAX_DURATIONS && !durations.has(timer._idleTimeout)) {
      durations.add(timer._idleTimeout);
      return timer;
    }
    return this.growing.size > 0 && this.growing.has(likeness(timer)) && timer;
  }
}

/** @param {any} agent */
const isLimited = (agent) => agent.maxSockets < Infinity || agent.maxTotalSockets < Infinity;

module.exports = { Origins, callbackSource, isTelling, likeness, originOfCaller, sourceOf };
