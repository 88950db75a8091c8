// The live timers, by the line that made them.
"use strict";

const { clearTimeout, setTimeout } = require("node:timers");
const { isNativeError } = require("node:util").types;
const { quietly } = require("../../failures");
const { round } = require("../../transport/protocol");
const { symbolOf } = require("../internals");
const { each } = require("../slices");
const { Groups, MAX_LIKENESSES } = require("./groups");
const { nameOf } = require("./names");
const { callbackSource, isTelling, likeness } = require("./origins");
const { walkTimers } = require("./timer_lists");

const GROWING_FROM = 10;
const NOTABLE_UNREFERENCED = 20; // fewer unref'd timers are left out, as housekeeping of Node's or a library's
// Words in a timer's callback which show that it is a request's timeout, and not a sleep that the request waits for.
const GIVES_UP = ["reject", "abort", "destroy", "error", "timedout", "deadline", "408", "503", "504"];

/**
 * @param {any} timer
 * @param {string} source its callback's
 */
const givesUp = (timer, source) =>
  isNativeError(timer._timerArgs?.[0]) || GIVES_UP.some((word) => source.toLowerCase().includes(word));

/** Makes each likeness once in a census, since a new string for each of 200,000 timers is much garbage. */
class Likenesses {
  /** @type {Map<string, Map<number, string>>} by the callback's source, then by duration */
  #known = new Map();
  #count = 0;
  #source = "";
  /** @type {Map<number, string> | undefined} */
  #ofSource;

  /**
   * @param {any} timer
   * @param {string} source its callback's
   */
  of(timer, source) {
    // Neighbours are often alike. Comparing two texts is cheaper than hashing one, and the earlier one has its hash.
    if (source !== this.#source) {
      this.#source = source;
      this.#ofSource = this.#known.get(source);
    }
    if (isTelling(source)) return this.#source;
    const known = this.#ofSource?.get(timer._idleTimeout);
    if (known || this.#count >= MAX_LIKENESSES) return known ?? "";
    this.#count++;
    this.#ofSource ??= new Map();
    this.#known.set(source, this.#ofSource.set(timer._idleTimeout, likeness(timer, source)));
    return likeness(timer, source);
  }
}

class Timers {
  /** @type {Map<import("../routes/request").Request, number>} the time until each request that sleeps wakes */
  sleeping = new Map();
  #origins;
  #ages;
  /** @type {Map<string, number>} by likeness, in the last census */
  #counts = new Map();

  /**
   * @param {import("./origins").Origins} origins
   * @param {import("./ages").Ages} ages
   */
  constructor(origins, ages) {
    this.#origins = origins;
    this.#ages = ages;
  }

  /**
   * @param {import("../routes/requests").Requests | null} requests
   * @param {number} connections how many clients are connected
   */
  *census(requests, connections) {
    const probe = /** @type {any} */ (setTimeout(() => {}));
    const clock = probe._idleStart;
    clearTimeout(probe);
    const idKey = symbolOf(probe, "asyncId");
    const kinds = { Interval: new Groups(), Timeout: new Groups() };
    const likenesses = new Likenesses();
    this.sleeping = new Map();

    yield* walkTimers(clock, (timer) => {
      if (timer._onTimeout === quietly || !timer._onTimeout) return; // the agent's own, or a cancelled one
      const source = callbackSource(timer);
      const groups = timer._repeat ? kinds.Interval : kinds.Timeout;
      const group = groups.of(likenesses.of(timer, source), this.#origins.of(timer));
      group.add(timer, timer._repeat ? timer[idKey] : timer._idleStart);
      group.keepsAlive ||= timer.hasRef();
      const owner = requests?.following.ownerOf(timer);
      if (!owner) return void group.ownerless++;
      group.addRoute(owner.route());
      if (owner.endedAt !== null) return;
      group.connected++;
      if (timer._repeat || !timer.hasRef() || givesUp(timer, source)) return;
      const due = Math.max(timer._idleStart + timer._idleTimeout - clock, 0);
      this.sleeping.set(owner, Math.min(due, this.sleeping.get(owner) ?? due));
    });

    this.#noteGrowth(kinds.Timeout);
    /** @type {any[]} */
    const described = [];
    for (const [on, groups] of Object.entries(kinds)) {
      yield* each(yield* groups.merged(), (group) => {
        if (!group.keepsAlive && group.count < NOTABLE_UNREFERENCED) return;
        described.push(this.#describe(on, group, clock, connections));
      });
    }
    return described;
  }

  /**
   * @param {string} on
   * @param {import("./groups").Group} group
   * @param {number} clock
   * @param {number} connections
   */
  #describe(on, { oldest, oldestRank, ...group }, clock, connections) {
    // Node resets an interval's start time at each round, so its age comes from its async id.
    const repeats = on === "Interval";
    const waited = Math.max(clock - oldest._idleStart, 0);
    return {
      kind: "timer",
      on,
      category: "sleep",
      count: group.count,
      longest: round(repeats ? Math.max(this.#ages.of(oldest, oldestRank), waited) : clock - oldestRank),
      at_least: repeats && this.#ages.isFromBefore(oldestRank),
      made: group.origin?.made ?? [],
      task: nameOf(oldest._onTimeout),
      routes: [...group.routes],
      // Many servers keep one timer for each WebSocket, but nothing shows which. So for each connected client, one
      // timer that no request made is counted as in use.
      connected: group.connected + Math.min(group.ownerless, connections),
      due: repeats ? null : round(Math.max(oldest._idleTimeout - waited, 0)),
      keeps_alive: group.keepsAlive,
    };
  }

  /** @param {Groups} timeouts */
  #noteGrowth(timeouts) {
    const counts = new Map([...timeouts.counts()].filter(([, count]) => count >= GROWING_FROM));
    const grew = (/** @type {string} */ alike) => Number(counts.get(alike)) > (this.#counts.get(alike) ?? 0);
    this.#origins.growing = new Set([...counts.keys()].filter(grew));
    this.#counts = counts;
  }
}

module.exports = { Timers, givesUp };
