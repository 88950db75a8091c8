// The requests in flight on this thread, and which of them the running code belongs to. Adapters begin and end them.
"use strict";

const { executionAsyncId } = require("node:async_hooks");
const { now } = require("../../transport/protocol");
const { Libraries } = require("../libraries");
const { each } = require("../slices");
const { Counting } = require("./counting");
const { Following, SLOW_MS } = require("./following");
const { Names } = require("./names");
const { OwnWords } = require("./own_words");

/** @typedef {import("./request").Request} Request */
/** @typedef {import("./request").Outcome} Outcome */
/**
 * @typedef {object} Adapter
 * @property {() => import("../slices").Walk} [adopt] hands over the requests in flight that are not among the open ones
 * @property {() => void} stop
 */
/** @typedef {import("../../adapters/http").HttpAdapter} HttpAdapter */
/** @typedef {(requests: Requests, exported: any, http: HttpAdapter) => Adapter} StartAdapter */
/**
 * @typedef {object} Listener
 * @property {() => boolean} needsAll whether each request must be counted just now
 * @property {(request: Request) => void} onBegin
 * @property {(request: Request, outcome: Outcome, answered: boolean) => void} onEnd
 */

const LONGEST_CHARGE_MS = 0.2; // a longer time was a collection, or a wait for a core
const LOOKS_AT_ONCE = 256;
const YOUNG_MS = 100; // most requests end sooner

class Requests {
  /** @type {Requests | null} those of the routes probe, for the waits probe to read */
  static active = null;
  /**
   * Those that are counted or adopted, in no order. A Set would do, but one that changes this often keeps what it held
   * from being collected young, which cost an Express server a quarter of its throughput.
   * @type {Request[]}
   */
  open = [];
  anySeen = false;
  names = new Names();
  ownWords = new OwnWords();
  counting = new Counting(now());
  following;
  libraries = new Libraries();
  /** @type {Adapter[]} */
  adapters = [];
  /** An adapter calls this as it begins a request that holds a slot. The waits probe sets it. */
  onSlotTaken = () => {};
  #budget;
  #listener;
  /** @type {Request | undefined} */
  #latest;
  #latestAsyncId = 0;
  #adoptedAtSkipped = -1;
  #lookedAt = 0;

  /**
   * @param {import("../budget").Budget} budget
   * @param {Listener} listener
   */
  constructor(budget, listener) {
    this.#budget = budget;
    this.#listener = listener;
    this.following = new Following(budget);
    Requests.active = this;
  }

  /**
   * Call it in the callback that goes on to serve the request. If it returns true, the caller must end the request.
   * @param {Request} request
   */
  begin(request) {
    this.#latest = request;
    this.#latestAsyncId = executionAsyncId() || -1; // with no hook on, every promise job has the id 0
    const follows = this.following.admit();
    request.weight = this.counting.weigh(follows || this.#listener.needsAll());
    if (request.weight) {
      this.#add(request);
      this.#listener.onBegin(request);
    }
    if (follows) {
      this.following.begin(request);
      this.#charge(request.began);
    } else {
      this.following.enter(request);
    }
    return request.weight > 0;
  }

  /** @param {Request} request one that was found in flight; it must be ended too */
  adopt(request) {
    request.adopted = true;
    request.weight = this.counting.skipped ? 0 : 1; // if requests were skipped, another's weight may already include it
    this.#add(request);
  }

  /**
   * @param {Request} request
   * @param {Outcome} outcome
   * @param {boolean} answered its whole answer was given just now, so it has a latency
   */
  end(request, outcome, answered) {
    const last = /** @type {Request} */ (this.open.pop());
    if (last !== request) {
      last.place = request.place;
      this.open[last.place] = last;
    }
    request.place = -1;
    request.outcome = outcome;
    const at = now();
    request.end(at);
    if (at - request.began >= SLOW_MS) this.following.noteSlow(at);
    this.#listener.onEnd(request, outcome, answered);
    if (!request.followed) return;
    this.following.end();
    this.#charge(at);
  }

  current() {
    return this.direct() ?? this.following.current();
  }

  /** The request whose first callback is running. That is known whether or not it is followed, or even counted. */
  direct() {
    return executionAsyncId() === this.#latestAsyncId && this.#latest?.endedAt === null ? this.#latest : undefined;
  }

  /**
   * Whether a request is over, as when its client has left, but has not been ended yet. The loop must not doze then, or
   * the doze would add to the request's duration.
   */
  hasSomeGone() {
    return this.open.slice(-LOOKS_AT_ONCE).some((request) => request.outcomeIfGone());
  }

  /** Finds those that began before the probe did, or were not counted. */
  *adoptMissing() {
    const { skipped } = this.counting;
    if (skipped === this.#adoptedAtSkipped) return;
    for (const adapter of this.adapters) if (adapter.adopt) yield* adapter.adopt();
    this.#adoptedAtSkipped = skipped;
  }

  /**
   * Visits those in flight, and ends those that are over although no event said so.
   * @param {(request: Request) => void} visit
   */
  *walk(visit) {
    yield* each(this.open.slice(), (request) => {
      if (request.endedAt !== null) return;
      const outcome = request.outcomeIfGone();
      if (outcome) this.end(request, outcome, false);
      else visit(request);
    });
  }

  /** @param {number} at */
  onBeat(at) {
    // One that is not counted is never ended, and would keep the app's objects.
    if (this.#latest?.place === -1) this.#latest = undefined;
    if (this.open.length) this.#endSomeGone(at);
    this.counting.onBeat(at);
    this.following.onBeat(at, this.open);
    this.ownWords.onBeat();
    this.libraries.onBeat(at);
  }

  stop() {
    Requests.active = null;
    this.libraries.stop();
    for (const adapter of this.adapters) adapter.stop();
    this.following.stop(this.open);
    this.ownWords.stop();
    for (const request of this.open.splice(0)) request.end(now());
  }

  /**
   * No event says that a client has left, and `failing` needs to know how long it waited. So each beat checks a few.
   * @param {number} at
   */
  #endSomeGone(at) {
    for (let left = Math.min(this.open.length, LOOKS_AT_ONCE); left > 0 && this.open.length; left--) {
      this.#lookedAt = (this.#lookedAt + 1) % this.open.length;
      const request = this.open[this.#lookedAt];
      const outcome = at - request.began >= YOUNG_MS && request.outcomeIfGone();
      if (outcome) this.end(request, outcome, false);
    }
  }

  /** @param {Request} request */
  #add(request) {
    this.anySeen = true;
    request.began = request.movedAt = now();
    request.place = this.open.push(request) - 1;
  }

  /** @param {number} since the adapter's own work, and the garbage, cost about as much again and are not timed */
  #charge(since) {
    this.#budget.spend("routes", 2 * Math.min(now() - since, LONGEST_CHARGE_MS));
  }
}

module.exports = { Requests };
