// Finds the line of a promise loop that never yields. Nearly every interrupt lands between two of its jobs, where
// there is no stack. So an async hook takes the stack of the next `await` or `then`, and is removed at once.
"use strict";

const { createHook, executionAsyncId } = require("node:async_hooks");
const { failed, quietly } = require("../failures");
const { mayUseHooks } = require("./async_hooks_safety");
const { HOOK_FILES, PROMISE_FILES } = require("./queues");
const { captureStack } = require("./stacks");

// V8 optimizes promises a little less once any hook has been set, so the hook waits for this evidence.
const FRAMELESS_SAMPLES = 3;
const settled = Promise.resolve();

/**
 * Without the frames that run the queue. It has some when Node runs it between two timers or ticks.
 * @param {import("../transport/protocol").RawFrame[]} frames
 */
function depthInJob(frames) {
  const runner = frames.findIndex(([file]) => file === "node:internal/process/task_queues");
  return runner < 0 ? frames.length : runner;
}

/**
 * Node is called as an async function makes or rejects its own promise. V8 then gives any place in that function, such as
 * its closing brace, so only its callers' lines are right.
 * @param {import("../transport/protocol").RawFrame[]} frames
 */
function withoutSettler(frames) {
  const settler = frames.findIndex(([file]) => !PROMISE_FILES.includes(file));
  return settler === 0 ? frames : settler < 0 ? [] : frames.slice(settler + 1);
}

class Awaits {
  /** @type {import("../transport/protocol").RawFrame[]} */
  #latest = [];
  #frameless = 0;
  #wantsStack = false;
  // Not v8.promiseHooks: beside another hook, they make a stack overflow fatal.
  #hook = createHook({ init: this.#onInit.bind(this) });

  /**
   * The stack that stands for a sample in a queue of promise jobs that has not run empty.
   * @param {import("../transport/protocol").RawFrame[]} sampled the sample's own
   * @param {boolean} inBody if not, a lone frame only shows the first line of a function that is being resumed
   * @param {string} level the detail that the readers ask for
   */
  standIn(sampled, inBody, level) {
    const frames = withoutSettler(sampled);
    const depth = depthInJob(frames);
    if (!depth) this.#frameless++;
    else if (inBody || depth > 1) return frames;
    if (this.#frameless >= FRAMELESS_SAMPLES && mayUseHooks(level)) this.#want(true);
    return this.#latest.length ? this.#latest : frames;
  }

  reset() {
    if (!this.#frameless) return;
    this.#want(false);
    this.#latest = [];
    this.#frameless = 0;
  }

  stop() {
    this.reset();
    this.#hook.disable();
  }

  /**
   * The hook is switched in a job of its own. A sample may have interrupted Node's handling of other hooks, and a hook
   * that is disabled from its own callback leaves Node tracking every promise for good.
   * @param {boolean} wantsStack
   */
  #want(wantsStack) {
    if (wantsStack === this.#wantsStack) return;
    this.#wantsStack = wantsStack;
    settled.then(() => quietly(() => (this.#wantsStack ? this.#hook.enable() : this.#hook.disable())));
  }

  /**
   * @param {number} _id
   * @param {string} type
   * @param {number} triggerId for an await or a then, the promise that it waits for
   */
  #onInit(_id, type, triggerId) {
    try {
      const isContinuation = type === "PROMISE" && triggerId !== executionAsyncId();
      if (!this.#wantsStack || !isContinuation) return;
      const frames = captureStack().frames.filter(([file]) => !HOOK_FILES.includes(file));
      if (!depthInJob(frames)) return; // the agent's own
      this.#latest = frames;
      this.#want(false);
    } catch (error) {
      failed.agent = error; // if it were thrown, Node would end the process
    }
  }
}

module.exports = { Awaits };
