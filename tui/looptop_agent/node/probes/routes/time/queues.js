// The queues that no promise shows: that of a pg pool, inside `pool.query`, and libuv's for name lookups.
"use strict";

const { now } = require("../../../transport/protocol");
const { observeCalls } = require("../../observe_calls");
const { Wrappers } = require("../../wrappers");
const { placeOfCaller } = require("./places");

/** @typedef {import("./recorder").Trace} Trace */
/** @typedef {{on: string, place: import("./places").Place, since: number, until: number}} Queued */

const PG_POOL = "/node_modules/pg-pool/index.js";
const LOOKUPS = ["GETADDRINFOREQWRAP", "GETNAMEINFOREQWRAP"];
const LOOKUP_CLASSES = ["GetAddrInfoReqWrap", "GetNameInfoReqWrap"];
const DEFAULT_THREADS = 4;
const MAX_OPEN = 64;
const LOOK_FOR_MODULES_MS = 10_000;

class Queues {
  #running;
  #wrappers = new Wrappers("time");
  #modulesSeenAt = -Infinity;
  /** @type {Map<Queued, {trace: Trace, isOver: () => boolean, ahead?: Set<number>}>} */
  #open = new Map();

  /** @param {() => import("./recorder").Run | undefined} running */
  constructor(running) {
    this.#running = running;
  }

  /** It never loads a module. */
  observeLoaded() {
    if (now() - this.#modulesSeenAt < LOOK_FOR_MODULES_MS) return;
    this.#modulesSeenAt = now();
    if (this.#wrappers.removed) this.#wrappers = new Wrappers("time");
    for (const path of Object.keys(require.cache).filter((each) => each.endsWith(PG_POOL))) {
      const prototype = require.cache[path]?.exports?.prototype;
      if (prototype) observeCalls(this.#wrappers, [prototype], "connect", (_, pool) => this.#onConnect(pool));
    }
  }

  /**
   * @param {import("./recorder").Step} step
   * @param {object} resource
   */
  onResource({ type, trace, origin }, resource) {
    if (!LOOKUPS.includes(type)) return;
    // libuv lets half of its threads do lookups, in the order of their coming.
    const turns = Math.ceil((Number(process.env.UV_THREADPOOL_SIZE) || DEFAULT_THREADS) / 2);
    const active = /** @type {any[]} */ (/** @type {any} */ (process)._getActiveRequests());
    const lookups = active.filter((each) => each !== resource && LOOKUP_CLASSES.includes(each.constructor.name));
    const ahead = new Set(lookups.map((each) => each.getAsyncId()));
    if (ahead.size >= turns) this.#add(trace, "lookup queue", origin, () => ahead.size < turns, ahead);
  }

  /** @param {number} id of a resource whose callback is about to run */
  onRun(id) {
    if (this.#open.size) for (const { ahead } of this.#open.values()) ahead?.delete(id);
  }

  /** After any callback. */
  look() {
    if (!this.#open.size) return;
    for (const [queued, { isOver }] of this.#open) {
      if (!isOver()) continue;
      queued.until = now();
      this.#open.delete(queued);
    }
  }

  /** @param {Trace} trace */
  forget(trace) {
    for (const [queued, open] of this.#open) if (open.trace === trace) this.#open.delete(queued);
  }

  stop() {
    this.#wrappers.remove();
    this.#modulesSeenAt = -Infinity;
    this.#open.clear();
  }

  /** @param {any} pool it has just been asked for a client */
  #onConnect(pool) {
    const step = this.#running()?.step;
    const item = step && pool._isFull() && pool._pendingQueue.length > pool._idle.length && pool._pendingQueue.at(-1);
    if (!step || !item) return;
    const place = placeOfCaller();
    this.#add(step.trace, "pg pool", place?.own ? place : step.origin, () => !pool._pendingQueue.includes(item));
  }

  /**
   * @param {Trace} trace
   * @param {string} on
   * @param {import("./places").Place} place
   * @param {() => boolean} isOver
   * @param {Set<number>} [ahead]
   */
  #add(trace, on, place, isOver, ahead) {
    if (this.#open.size >= MAX_OPEN) return;
    const queued = { on, place, since: now(), until: Infinity };
    trace.queued.push(queued);
    this.#open.set(queued, { trace, isOver, ahead });
  }
}

module.exports = { Queues };
