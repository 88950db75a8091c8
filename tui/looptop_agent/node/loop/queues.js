// Tells one long callback from a nextTick or promise queue that keeps refilling. Their stacks look the same.
// A promise hook slows every promise, so it is in place only from a sample inside such a queue to the next beat.
"use strict";

const { promiseHooks } = require("node:v8");

const { nextTick } = process;
const settled = Promise.resolve();

class Queues {
  /** The app's promise jobs so far. */
  jobs = 0;
  /** How often both queues were seen to run empty. */
  drains = 0;
  /** @type {Function | null} */
  #removeHook = null;
  #probing = false;

  /** From a sample, which may have interrupted nextTick itself: so the probe begins with a promise. */
  watch() {
    this.#removeHook ??= promiseHooks.onBefore(() => {
      this.jobs++;
    });
    if (!this.#probing) this.#probe();
  }

  /**
   * Node calls every other callback from a frame of its own. A promise job may have nothing below it.
   * @param {import("../protocol").RawFrame[]} stack a whole one
   */
  holds(stack) {
    const outermost = stack.at(-1);
    if (!outermost) return this.#removeHook !== null; // between two jobs, in the hook
    return !outermost[0].startsWith("node:") || stack.some(([file]) => file === "node:internal/process/task_queues");
  }

  rest() {
    this.#removeHook?.();
    this.#removeHook = null;
  }

  /** Passes through both queues, and again for as long as the app has promise jobs in between. */
  #probe() {
    this.#probing = true;
    const before = this.jobs;
    settled.then(() => {
      if (this.#removeHook) this.jobs--; // this one is not the app's
      nextTick(() => {
        if (this.jobs > before) return this.#probe();
        this.#probing = false;
        this.drains++;
      });
    });
  }
}

module.exports = { Queues };
