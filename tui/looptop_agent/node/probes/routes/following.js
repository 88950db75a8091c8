// Decides which requests are followed, and keeps each one's context across its awaits.
//
// Before Node 24 that takes an async hook, which slows every promise in the thread for as long as it is on.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const { Allowance } = require("../allowance");
const { mayUseHooks } = require("../async_hooks_safety");
const { nextAsyncId, symbolOf } = require("../internals");

/** @typedef {import("./request").Request} Request */

const ALL_PER_SECOND = 55; // 50, with room for uneven arrivals
const AFTER_STALL = 100;
const SPAN_MS = 500;
const SLOW_MS = 10;
const SLOW_LATELY_MS = 5000;
// A hook's work on one promise, tick or timer is too brief to time. So they are counted, at this price each.
const HOOK_MS = 0.0004;

class Following {
  /** Whether there have lately been too many requests to follow them all. */
  isRationed = false;
  /** Whether the census is tracing awaits, with a hook of its own. */
  isTraced = false;
  /** @type {AsyncLocalStorage<Request | undefined> & {kResourceStore?: symbol}} the symbol: until Node 24 */
  #storage = new AsyncLocalStorage();
  usesHook = Boolean(this.#storage.kResourceStore);
  /** Whether following is safe on this Node. If not, no request is known past its first await. */
  isSafe = false;
  #budget;
  #isOn = false;
  #open = 0;
  #few = new Allowance(ALL_PER_SECOND, 2 * ALL_PER_SECOND);
  #arrived = 0;
  #refused = false;
  #spanBegan = 0;
  #afterStall = 0;
  #slowAt = 0;
  #hasSeenSlow = false;
  #allUntil = 0;
  #followsAll = false;
  /** 0 while no hook is on */
  #chargedId = 0;
  /** @type {symbol | undefined} */
  #frameKey;

  /** @param {import("../budget").Budget} budget */
  constructor(budget) {
    this.#budget = budget;
  }

  /** @param {string} level */
  configure(level) {
    this.isSafe = !this.usesHook || mayUseHooks(level);
  }

  /** True while the budget limits the hook, so that it is turned on and off promptly. */
  get needsNextBeat() {
    return this.usesHook && this.isRationed && (this.#isOn || (this.isSafe && this.#mayFollowMore));
  }

  /**
   * Whether to follow more than the free allowance. While all requests are quick and the loop is calm, there is no
   * need: the route of a request's first callback is known without following.
   */
  get #mayFollowMore() {
    return (this.#hasSeenSlow || !this.#budget.isCalm) && this.#budget.allows("routes");
  }

  /** @param {number} at when a slow request ended */
  noteSlow(at) {
    this.#slowAt = at;
    this.#hasSeenSlow = true;
  }

  /** Says whether to follow a request that has just arrived. */
  admit() {
    this.#arrived++;
    const admitted = this.#followsAll || this.#afterStall-- > 0 || this.#few.take() || this.#mayFollowMore;
    if (!admitted) this.isRationed = this.#refused = true;
    return admitted && this.isSafe;
  }

  /** @param {Request} request */
  begin(request) {
    request.followed = true;
    this.#open++;
    if (this.usesHook) this.#chargedId ||= nextAsyncId();
    this.#isOn = true;
    this.enter(request);
  }

  /** @param {Request} request the code that runs next is this request's */
  enter(request) {
    if (request.followed && this.#isOn) this.#storage.enterWith(request);
    // Otherwise its code and its timers would count as the previous request's. With a hook, a connection keeps that
    // request's context even after it has ended.
    else if (this.usesHook ? this.#storage.getStore() : this.current()) this.#storage.enterWith(undefined);
  }

  end() {
    this.#open--;
  }

  /** Ignores an ended request, since a timer or a pool that it created still carries its context. */
  current() {
    const request = this.#open ? this.#storage.getStore() : undefined;
    return request?.followed && request.endedAt === null ? request : undefined;
  }

  /**
   * @param {any} timer
   * @returns {Request | undefined} the one that began it, even if it has ended
   */
  ownerOf(timer) {
    if (this.#storage.kResourceStore) return timer[this.#storage.kResourceStore];
    this.#frameKey ??= symbolOf(timer, "kAsyncContextFrame");
    return this.#frameKey && timer[this.#frameKey]?.get(this.#storage);
  }

  onStall() {
    this.#afterStall = AFTER_STALL;
  }

  /** @param {number} at */
  followAllUntil(at) {
    this.#allUntil = at;
    this.#followsAll = true;
  }

  /**
   * @param {number} at
   * @param {Request[]} open
   */
  onBeat(at, open) {
    this.#followsAll = at < this.#allUntil;
    this.#hasSeenSlow &&= at - this.#slowAt < SLOW_LATELY_MS;
    if (at - this.#spanBegan >= SPAN_MS) this.#nextSpan(at);
    if (this.#chargedId || this.isTraced) this.#chargeHook();
    if (!this.usesHook || !this.#isOn) return;
    if (!this.isSafe) this.stop(open);
    else if (this.isRationed && !this.#followsAll && !this.#mayFollowMore) {
      // Let the followed requests finish before the hook is turned off, unless the budget has run out.
      if (!this.#open || this.#budget.isExhausted("routes")) this.stop(open);
    }
  }

  /** @param {Request[]} open */
  stop(open) {
    if (this.#open) for (const request of open) request.followed = false;
    this.#open = this.#chargedId = 0;
    this.#isOn = false;
    this.#storage.disable();
  }

  /** @param {number} at */
  #nextSpan(at) {
    // The free allowance is refilled only at a low rate. At a higher one it would keep the hook on all the time.
    if (this.#arrived * 1000 <= 2 * ALL_PER_SECOND * (at - this.#spanBegan)) this.#few.refill(at - this.#spanBegan);
    this.isRationed = this.#refused;
    this.#refused = false;
    this.#arrived = 0;
    this.#spanBegan = at;
  }

  #chargeHook() {
    const id = nextAsyncId();
    if (this.#chargedId) this.#budget.spend("routes", (id - this.#chargedId) * HOOK_MS);
    this.#chargedId = this.isTraced || (this.usesHook && this.#isOn) ? id : 0;
  }
}

module.exports = { Following, HOOK_MS, SLOW_MS };
