// Decides which requests are counted. Up to 1,000 a second, all are. Above that rate some are skipped, and the next
// counted request stands for them too.
"use strict";

const { Allowance } = require("../allowance");
const { uniform } = require("../chance");

const EXACT_PER_SECOND = 1100; // 1,000, with room for uneven arrivals
const SAMPLED_PER_SECOND = 500;
const SPAN_MS = 500;

class Counting {
  /** How many requests have been skipped. */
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
   * Returns the weight of a request that has just arrived: how many it stands for, or 0 if it is skipped.
   * @param {boolean} isNeeded whether it must be counted. It then stands only for itself.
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
    // The gaps are random, or they could fall into step with a client that asks for the same few paths in turn.
    this.#gap = this.#toSkip = Math.floor(-Math.log(uniform()) * this.#meanGap);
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
