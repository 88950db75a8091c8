// Tells one long callback from a nextTick or promise queue that keeps refilling. Their stacks look the same.
// It queues jobs of its own and sees whether they run. A promise hook would slow every promise, even once removed.
"use strict";

const { nextAsyncId } = require("./internals");

const { nextTick } = process;
const settled = Promise.resolve();
const HOOK_FILES = ["node:internal/promise_hooks", "node:internal/async_hooks"];
// What V8 calls as a promise is made, run or rejected.
const PROMISE_FILES = [...HOOK_FILES, "node:internal/process/promises"];
const MAX_ROUNDS = 64; // so that the probe can never itself keep the queues full

class Queues {
  /** How often the promise queue was seen to move on. */
  moves = 0;
  /** How often both queues were seen to run empty. */
  drains = 0;
  #marked = false;
  #probing = false;

  /**
   * Node calls every other callback from a frame of its own. A promise job may have nothing below it.
   * @param {import("../transport/protocol").RawFrame[]} stack a whole one
   */
  holds(stack) {
    const outermost = stack.at(-1);
    if (!outermost) return true; // between two jobs
    if (PROMISE_FILES.includes(outermost[0]) && outermost[2].startsWith("promise")) return true;
    return !outermost[0].startsWith("node:") || stack.some(([file]) => file === "node:internal/process/task_queues");
  }

  /** From a sample, which may have interrupted nextTick itself: so this queues only a promise job. */
  watch() {
    if (this.#marked) return;
    this.#marked = true;
    settled.then(() => {
      this.#marked = false;
      this.moves++;
      if (!this.#probing) this.#probe(MAX_ROUNDS, true);
    });
  }

  /**
   * From a promise job: passes through both queues, and again for as long as the app queues ticks in between.
   * A jump in the async ids shows that it did.
   * @param {number} rounds
   * @param {boolean} refilled
   */
  #probe(rounds, refilled) {
    this.#probing = true;
    nextTick(() => {
      if (!refilled && nextAsyncId() === mark + 1) {
        this.drains++;
        this.#probing = false;
      } else if (rounds === 0) {
        this.#probing = false;
      } else {
        settled.then(() => this.#probe(rounds - 1, nextAsyncId() > mark + 1));
        mark = nextAsyncId();
      }
    });
    let mark = nextAsyncId();
  }
}

module.exports = { HOOK_FILES, PROMISE_FILES, Queues };
