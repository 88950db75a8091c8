// Decides which requests to follow. Before Node 24, following slows every promise: a quarter of a bare server's work.
"use strict";

const { Allowance } = require("../allowance");

const FOLLOW_ALL_PER_SECOND = 1100; // 1,000, with room for uneven arrivals
const BURST = 2 * FOLLOW_ALL_PER_SECOND;
const REQUESTS_PER_SPELL = 100;
// Past this, so few are followed that hardly a sample would fall in one of them.
const SAMPLED_UP_TO_PER_SECOND = 3000;

class Spells {
  /** `--detail full` */
  always = false;
  /** There are too many requests to follow them all. */
  limited = false;
  #allowance = new Allowance(FOLLOW_ALL_PER_SECOND, BURST);
  #leftInSpell = 0;
  #tooFewToSample = false;
  #extraUntil = 0;
  #inExtra = false;
  /** @type {number | undefined} */
  #beatAt;
  #arrived = 0;
  #followed = 0;

  get following() {
    return !this.limited || this.#inExtra || this.#leftInSpell > 0;
  }

  /** Whether it is of use to know a followed request after an await. If not, it is only counted and timed. */
  get needsContext() {
    return !this.limited || this.#inExtra || !this.#tooFewToSample;
  }

  /** Counts a request, and says whether to follow it. */
  admit() {
    this.#arrived++;
    if (!this.limited) this.limited = !this.always && !this.#allowance.take();
    if (!this.following) return false;
    this.#leftInSpell--;
    this.#followed++;
    return true;
  }

  /** @param {number} at */
  followUntil(at) {
    this.#extraUntil = Math.max(this.#extraUntil, at);
    this.#inExtra = true;
  }

  /** @param {number} at */
  onBeat(at) {
    this.#allowance.refill(at - (this.#beatAt ?? at));
    this.#beatAt = at;
    this.#inExtra = at < this.#extraUntil;
  }

  /**
   * Begins the next spell, and gives how many requests each one that was followed stands for.
   * @param {number} spanMs since the last call
   */
  nextSpan(spanMs) {
    const scale = Math.max(this.#arrived / Math.max(this.#followed, 1), 1);
    if (this.always || this.#arrived < (spanMs * FOLLOW_ALL_PER_SECOND) / 1000) this.limited = false;
    this.#tooFewToSample = this.#arrived > (spanMs * SAMPLED_UP_TO_PER_SECOND) / 1000;
    this.#leftInSpell = REQUESTS_PER_SPELL;
    this.#arrived = this.#followed = 0;
    return scale;
  }
}

module.exports = { Spells };
