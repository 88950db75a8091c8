// The listeners of events that have many, by the line that added them. Nothing lists a process's emitters, so they are
// found in a sample of the calls that add a listener.
"use strict";

const EventEmitter = require("node:events");
const { clip, now, round } = require("../../transport/protocol");
const { Allowance } = require("../allowance");
const { symbolOf } = require("../internals");
const { each } = require("../slices");
const { Groups } = require("./groups");
const { classOf, ownValue } = require("./names");
const { originOfCaller, sourceOf } = require("./origins");
const { SampledWrappers } = require("./sampled_wrappers");

const MANY = 20; // twice the number at which Node warns
const MAX_EVENTS = 200;
const CALLS_PER_CENSUS = 500;
const CALLS_WHILE_MISSING = 50_000; // while listeners pile up, and the usual sample has none of the calls that add them
const STACKS_PER_SECOND = 20;
const BURST = 50;
const STACKS_PER_SOURCE = 3; // in each census, so that one busy line does not take them all

const { getEventListeners } = EventEmitter;
const TARGET_EVENTS = symbolOf(new EventTarget(), "kEvents");

/** @param {any} listener `once` stores a wrapper around it, and an EventTarget also takes an object */
const likeness = (listener) => sourceOf(ownValue(listener, "listener") ?? listener);

/** @typedef {{on: string, group: import("./groups").Group, since: number}} Found one line's listeners on one emitter */

/** One event of one emitter. */
class Watched {
  /** @type {WeakMap<object, import("./origins").Origin>} by listener */
  origins = new WeakMap();
  /** @type {WeakMap<object, number>} when the oldest listener of each line was first seen */
  seenAt = new WeakMap();
  /** @type {Map<string, number>} by likeness, since the last census */
  stacksTaken = new Map();
  lastCount = 0;

  /**
   * @param {any} emitter
   * @param {string | symbol} event
   */
  constructor(emitter, event) {
    this.emitter = new WeakRef(emitter);
    this.event = event;
    this.isTarget = emitter instanceof EventTarget;
  }

  /** @returns {object[]} a copy */
  listeners() {
    const emitter = this.emitter.deref();
    if (!emitter) return [];
    if (this.isTarget) return getEventListeners(emitter, this.event);
    const stored = emitter._events?.[this.event];
    return Array.isArray(stored) ? stored.slice() : [];
  }
}

class Listeners {
  /** @type {Set<Watched>} */
  #watched = new Set();
  /** @type {WeakMap<object, Map<string | symbol, Watched>>} */
  #byEmitter = new WeakMap();
  #stacks = new Allowance(STACKS_PER_SECOND, BURST);
  #wrappers = [
    new SampledWrappers(
      ["on", "addListener", "prependListener"].map((key) => [EventEmitter.prototype, key]),
      (emitter, event, listener) => {
        const stored = emitter._events[event];
        if (typeof stored === "object" && stored.length >= MANY) this.#onAdded(emitter, event, listener);
      },
    ),
    new SampledWrappers([[EventTarget.prototype, "addEventListener"]], (target, event, listener) => {
      if (listener && target?.[TARGET_EVENTS]?.get(event)?.size >= MANY) this.#onAdded(target, event, listener);
    }),
  ];

  constructor() {
    for (const wrappers of this.#wrappers) wrappers.install(CALLS_PER_CENSUS);
  }

  /** @param {number} elapsedMs */
  refill(elapsedMs) {
    this.#stacks.refill(elapsedMs);
  }

  stop() {
    for (const wrappers of this.#wrappers) wrappers.remove();
  }

  /**
   * @param {import("../routes/requests").Requests | null} requests
   * @param {number} connections how many clients are connected
   */
  *census(requests, connections) {
    const clients = Math.max(connections, requests?.open.length ?? 0); // HTTP/2 has many requests on one connection
    /** @type {Found[]} */
    const found = [];
    let isMissingCalls = false;
    for (const watched of [...this.#watched]) {
      const emitter = watched.emitter.deref();
      const listeners = watched.listeners();
      if (listeners.length < MANY) {
        this.#forget(watched);
        continue;
      }
      isMissingCalls ||= listeners.length > watched.lastCount && !watched.stacksTaken.size;
      watched.lastCount = listeners.length;
      watched.stacksTaken.clear();
      const on = clip(`${classOf(emitter)} ${nameOfEvent(watched.event, requests)}`);
      for (const group of yield* byLine(watched, listeners)) {
        const since = watched.seenAt.get(group.oldest) ?? now();
        watched.seenAt.set(group.oldest, since);
        if (group.count >= MANY) found.push({ on, group, since });
      }
      yield;
    }
    this.#makeRoom();
    for (const wrappers of this.#wrappers) wrappers.install(isMissingCalls ? CALLS_WHILE_MISSING : CALLS_PER_CENSUS);
    return fullestOfEachLine(found).map(({ on, group, since }) => ({
      kind: "listener",
      on,
      category: "stream",
      count: group.count,
      longest: round(now() - since),
      at_least: true, // its first listeners came before it had enough to be watched
      made: group.origin?.made ?? [],
      routes: [...group.routes],
      connected: Math.min(group.count, clients),
    }));
  }

  /** A server may have thousands of rooms with many listeners each, and a leak elsewhere must still be found. */
  #makeRoom() {
    if (this.#watched.size < MAX_EVENTS) return;
    const largestFirst = [...this.#watched].sort((one, other) => other.lastCount - one.lastCount);
    for (const watched of largestFirst.slice(MAX_EVENTS / 2)) this.#forget(watched);
  }

  /** @param {Watched} watched */
  #forget(watched) {
    this.#watched.delete(watched);
    this.#byEmitter.get(watched.emitter.deref())?.delete(watched.event);
  }

  /**
   * @param {object} emitter
   * @param {unknown} event
   * @param {object} listener
   */
  #onAdded(emitter, event, listener) {
    const watched = this.#watch(emitter, typeof event === "number" ? String(event) : event);
    if (!watched) return;
    const alike = likeness(listener);
    const taken = watched.stacksTaken.get(alike) ?? 0;
    if (taken >= STACKS_PER_SOURCE || !this.#stacks.take()) return;
    watched.stacksTaken.set(alike, taken + 1);
    watched.origins.set(listener, originOfCaller());
  }

  /**
   * @param {object} emitter
   * @param {unknown} event
   */
  #watch(emitter, event) {
    if (typeof event !== "string" && typeof event !== "symbol") return undefined;
    const events = this.#byEmitter.get(emitter) ?? new Map();
    if (!events.has(event) && this.#watched.size < MAX_EVENTS) {
      this.#byEmitter.set(emitter, events.set(event, new Watched(emitter, event)));
      this.#watched.add(events.get(event));
    }
    return /** @type {Watched | undefined} */ (events.get(event));
  }
}

/**
 * @param {Watched} watched
 * @param {object[]} listeners
 */
function* byLine(watched, listeners) {
  const groups = new Groups();
  yield* each(listeners, (listener) => {
    const origin = watched.origins.get(listener);
    const group = groups.of(likeness(listener), origin);
    group.add(listener, watched.seenAt.get(listener) ?? Infinity);
    if (origin?.route) group.addRoute(origin.route);
  });
  return yield* groups.merged();
}

/**
 * One line may add to many emitters, such as each client's socket. Their sum would grow with the clients, which is no
 * leak.
 * @param {Found[]} found
 */
function fullestOfEachLine(found) {
  const kindOf = (/** @type {Found} */ { on, group }) => `${on} ${likeness(group.oldest)}`;
  // Not every emitter gets a stack. Listeners with none take the line of similar listeners on another emitter.
  const lines = new Map(found.filter(({ group }) => group.origin).map((one) => [kindOf(one), one.group.origin]));
  /** @type {Map<string, Found>} */
  const fullest = new Map();
  for (const one of found.sort((one, other) => one.group.count - other.group.count)) {
    one.group.origin ??= lines.get(kindOf(one));
    fullest.set(`${one.on} ${one.group.origin?.site}`, one);
  }
  return [...fullest.values()];
}

/**
 * An event's name may come from a client, as a room's or a user's name does. So it is reported only if it is written in
 * the app's own code.
 * @param {string | symbol} event
 * @param {import("../routes/requests").Requests | null} requests
 */
function nameOfEvent(event, requests) {
  const name = typeof event === "string" ? event : (event.description ?? "");
  return name && requests?.ownWords.template(`/${name}`) === `/${name}` ? `"${name}"` : "*";
}

module.exports = { Listeners };
