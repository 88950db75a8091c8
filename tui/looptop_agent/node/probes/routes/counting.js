// Decides which requests are counted. All are, up to 1,000 a second. Past that, one stands for those before it.
"use strict";

const { Allowance } = require("../allowance");

const EXACT_PER_SECOND = 1100; // 1,000, with room for uneven arrivals
const SAMPLED_PER_SECOND = 500;
const SPAN_MS = 500;

class Counting {
  /** How many requests were left for another to stand for. */
  skipped = 0;
  #allowance = new Allowance(EXACT_PER_SECOND, 2 * EXACT_PER_SECOND);
  #isSampling = false;
  #meanGap = 2;
  #gap = 0;
  #toSkip = 0;
  #arrived = 0;
  #spanBegan;
  #refilledAt;

  /** @param {number} at */
  constructor(at) {
    this.#spanBegan = this.#refilledAt = at;
  }

  /**
   * Gives the weight of a request that has just arrived, which is 0 if it is not counted.
   * @param {boolean} isNeeded it must be counted, and then stands only for itself
   */
  weigh(isNeeded) {
    this.#arrived++;
    this.#isSampling ||= !this.#allowance.take();
    if (isNeeded || !this.#isSampling) return 1;
    if (this.#toSkip-- > 0) {
      this.skipped++;
      return 0;
    }
    const weight = this.#gap + 1;
    // At random, or it would keep step with a client that asks for the same few paths in turn.
    this.#gap = this.#toSkip = Math.floor(-Math.log(1 - Math.random()) * this.#meanGap);
    return weight;
  }

  /** @param {number} at */
  onBeat(at) {
    this.#allowance.refill(at - this.#refilledAt);
    this.#refilledAt = at;
    if (at - this.#spanBegan < SPAN_MS) return;
    const perSecond = (this.#arrived * 1000) / (at - this.#spanBegan);
    this.#meanGap = Math.max(perSecond / SAMPLED_PER_SECOND, 2);
    if (perSecond < EXACT_PER_SECOND) {
      this.#isSampling = false;
      this.#gap = this.#toSkip = 0;
    }
    this.#arrived = 0;
    this.#spanBegan = at;
  }
}

module.exports = { Counting };
