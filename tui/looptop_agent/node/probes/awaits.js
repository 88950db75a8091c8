// Finds the line of a promise loop that never yields. Nearly every interrupt lands between two of its jobs, where
// there is no stack. So a promise hook takes the stack of the next `await` or `then`, and is removed at once.
"use strict";

const { promiseHooks } = require("node:v8");
const { quietly } = require("../quietly");
const { captureStack } = require("./stacks");

// V8 optimizes promises a little less once any hook has been set, so the hook waits for this evidence.
const FRAMELESS_SAMPLES = 3;

/**
 * Without the frames that run the queue. It has some when Node runs it between two timers or ticks.
 * @param {import("../transport/protocol").RawFrame[]} frames
 */
function depthInJob(frames) {
  const runner = frames.findIndex(([file]) => file === "node:internal/process/task_queues");
  return runner < 0 ? frames.length : runner;
}

class Awaits {
  /** @type {import("../transport/protocol").RawFrame[]} */
  #latest = [];
  #frameless = 0;
  /** @type {Function | null} */
  #unhook = null;

  /**
   * The stack that stands for a sample in a queue of promise jobs that has not run empty.
   * @param {import("../transport/protocol").RawFrame[]} frames the sample's own
   * @param {boolean} inBody if not, a lone frame only shows the first line of a function that is being resumed
   */
  standIn(frames, inBody) {
    const depth = depthInJob(frames);
    if (!depth) this.#frameless++;
    else if (inBody || depth > 1) return frames;
    if (this.#frameless >= FRAMELESS_SAMPLES) this.#unhook ??= promiseHooks.onInit(this.#onPromise);
    return this.#latest.length ? this.#latest : frames;
  }

  reset() {
    if (!this.#frameless) return;
    this.#removeHook();
    this.#latest = [];
    this.#frameless = 0;
  }

  /** @type {(promise: unknown, parent: unknown) => void} */
  #onPromise = (_, parent) => {
    if (!parent) return; // not a continuation
    quietly(() => {
      const { frames } = captureStack();
      if (!depthInJob(frames)) return; // the agent's own
      this.#latest = frames;
      this.#removeHook();
    });
  };

  #removeHook() {
    const unhook = this.#unhook;
    this.#unhook = null;
    unhook?.();
  }
}

module.exports = { Awaits };
