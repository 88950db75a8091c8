// The samples of one loop since one heartbeat.
"use strict";

const { processCpu } = require("../probes/thread_clock");
const { round } = require("../transport/protocol");
const { mapStack } = require("./source_maps");

/** @typedef {import("../transport/protocol").Message} Message */

// A sample costs the loop about half a millisecond. The first few come quickly, to tell one callback from many.
const QUICK_SAMPLES = 4;
const QUICK_MS = 8;
const FASTEST_MS = 20;
const SLOWEST_MS = 50;
const REPEAT_STACK_MS = 1000; // for a reader who comes in the middle of a long stall
const NATIVE_MS = 5; // an answer that is this late was held up by native code, and shows only what ran after it
const MAX_SPOTS = 32;
const SYNC_MODULE = /^node:(?:internal\/)?(child_process|crypto|fs|zlib)\b/;

/**
 * Names the `*Sync` function of Node's that a stack is in the middle of. An interrupt that native code has delayed runs
 * as soon as JavaScript does, so if that is inside such a function, that function caused the delay. This finds the calls
 * that bypass the wrappers, because the app imported the function before an attach.
 * @param {import("../transport/protocol").RawFrame[]} stack
 * @param {boolean} entering whether the innermost function had not begun yet
 */
function syncCallIn(stack, entering) {
  const caller = stack.findIndex(([file]) => !file.startsWith("node:"));
  const [file, , name] = stack.slice(entering ? 1 : 0, Math.max(caller, 0)).findLast(isSync) ?? [];
  return file && `${SYNC_MODULE.exec(file)?.[1]}.${name?.split(".").at(-1)}`;
}

/** @param {import("../transport/protocol").RawFrame} frame */
const isSync = ([file, , name]) => name.endsWith("Sync") && SYNC_MODULE.test(file);

class Series {
  /** @type {number | null} when the unanswered request for a sample should have been answered */
  askedFor = null;
  /** @type {number | null} null until the first request */
  due = null;
  announced = false;
  /**
   * True if the loop woke from a doze into a stall. The watcher then chose `since`, and the next beat counts from it.
   */
  beganInDoze = false;
  #checks = 0;
  #stack = "";
  #stackSentAt = 0;
  /** @type {Set<string>} the callback and stack of each earlier answer that came from a function's body */
  #spots = new Set();
  /** @type {{at: number, cpu: number} | null} */
  #processStart = null;
  /** @type {number | undefined} the CPU time of the other threads at the first unanswered request */
  #othersStart;

  /**
   * @param {number} since
   * @param {number} cpu the thread's CPU time at `since`
   */
  constructor(since, cpu) {
    this.since = since;
    this.cpu = cpu;
    this.seenAt = since;
  }

  /**
   * Returns the time of the next check.
   * @param {number} at
   */
  checked(at) {
    const period = Math.min(Math.max((at - this.since) / 30, FASTEST_MS), SLOWEST_MS);
    this.due = at + (++this.#checks < QUICK_SAMPLES ? QUICK_MS : period);
    return this.due;
  }

  /**
   * Estimates the loop's CPU time from the process's, since without /proc no other thread can read the loop's clock.
   * @param {number} at
   */
  estimateCpu(at) {
    const cpu = processCpu();
    this.#processStart ??= { at, cpu };
    const share = (cpu - this.#processStart.cpu) / (at - this.#processStart.at || 1);
    return this.cpu + Math.min(share, 1) * (at - this.since);
  }

  /**
   * @param {Message} look
   * @param {number} heldMs
   */
  answered({ at, cpu, stack, call, callback, drain, route, inBody, entering, loading }, heldMs) {
    const late = round(Math.max(at - (this.askedFor ?? at), 0));
    this.askedFor = null;
    if (heldMs >= NATIVE_MS) call ??= syncCallIn(stack, entering);
    // An answer that native code or a collection held up shows the stack after the delay, which may be unrelated to its
    // cause. It is kept only if this callback was seen at the same spot before, as in a loop around the slow call.
    const spot = `${callback} ${stack}`;
    const frames = call || heldMs < NATIVE_MS || this.#spots.has(spot) ? stack : [];
    if (this.#spots.size >= MAX_SPOTS) this.#spots.clear();
    if (inBody) this.#spots.add(spot);
    const marks = { entering: entering || undefined, loading: loading || undefined };
    return this.sample(at, cpu, { late, call, callback, drain, route, ...marks, stack: this.#stackIfNew(at, frames) });
  }

  /**
   * A sample for a request that got no answer, which means that the loop is in native code.
   * @param {number} at
   * @param {number} cpu
   * @param {Message | null} entered the wrapped call that it is in
   */
  unanswered(at, cpu, entered) {
    if (!entered) {
      // It may be a collection, which V8 can leave almost wholly to its helper threads.
      const others = processCpu() - cpu;
      this.#othersStart ??= others;
      return this.sample(at, cpu, { unanswered: true, others_cpu: round(Math.max(others - this.#othersStart, 0)) });
    }
    const { call, callback, route, stack } = entered;
    return this.sample(at, cpu, { call, callback, route, stack: this.#stackIfNew(at, stack) });
  }

  /**
   * @param {number} at
   * @param {number} cpu the thread's clock
   * @param {object} facts
   */
  sample(at, cpu, facts) {
    this.seenAt = Math.max(this.seenAt, at);
    const used = round(Math.max(cpu - this.cpu, 0));
    return { type: "sample", since: round(this.since), at: round(at), cpu: used, ...facts };
  }

  /**
   * @param {number} at
   * @param {import("../transport/protocol").RawFrame[]} frames
   */
  #stackIfNew(at, frames) {
    const stack = mapStack(frames);
    const text = JSON.stringify(stack);
    if (text === this.#stack && at - this.#stackSentAt < REPEAT_STACK_MS) return undefined;
    this.#stack = text;
    this.#stackSentAt = at;
    return stack;
  }
}

module.exports = { Series };
