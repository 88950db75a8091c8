// Chooses a few requests to trace, and works out where each one's time went. Sampling would not work here, since a
// pending promise has no stack.
"use strict";

const { failed } = require("../../../failures");
const { HEARTBEAT_MS, now } = require("../../../transport/protocol");
const { Allowance } = require("../../allowance");
const { mayUseHooks } = require("../../async_hooks_safety");
const { uniform } = require("../../chance");
const { setAppRoots } = require("../../waits/frames");
const { SLOW_MS } = require("../following");
const { explain } = require("./explain");
const { Recorder } = require("./recorder");

/** @typedef {import("../request").Request} Request */
/** @typedef {import("./recorder").Trace} Trace */
/** @typedef {{endedAt: number, tracedAt: number, isSlow: boolean, longestMs: number, boostedAt: number}} Known */

const MAX_AT_ONCE = 8;
const MAX_OPEN_TRACES = 32; // also counts streams, and traces that were cut short and wait for their request to end
const TRACES_PER_SECOND = 20; // even at the level "full", which has no budget
// With its budget account this full it traces any request; with less, only the routes that are due for a trace.
const EAGER_FULLNESS = 0.5;
const FIRST_COST_MS = 12;
const LONGEST_TRACE_MS = 60_000;
const RETRACE_MS = { slow: 1000, quick: 10_000 };
const ACTIVE_MS = 10_000;
const MAX_WANTED = 4;
// A request that is this slow, and twice as slow as any trace of its route, raises the budget for a while.
const UNEXPLAINED_MS = 100;
const BOOST_EVERY_MS = 60_000;
const LAGGING_GAP_MS = 2 * HEARTBEAT_MS;
const MAX_LATE_SPANS = 64;
// Only the profile can tell at which lines a request was running. So it is turned on, even for a loop that is not busy,
// if a traced request runs for this long and for this share of its time.
const RUNNING = { ms: 2, share: 0.1 };
const NO_HOOKS =
  "this release of Node.js cannot trace a request safely. Update it, or accept the risk with --detail full";

/**
 * The chance that a request is traced beside the traces that are open. It halves with each, so that they spread over a
 * burst. Otherwise its first requests would take every place, and the last, which queue the longest, would go unseen.
 * @param {number} open
 */
const chanceBeside = (open) => 2 ** (1 - open);

class Timing {
  /** When a traced request last ran for long enough to need the profile. */
  ranAt = -Infinity;
  /** @type {string | undefined} why requests cannot be traced. It is reported once a request has been seen. */
  whyNot;
  #budget;
  #tally;
  #recorder;
  #allowance = new Allowance(TRACES_PER_SECOND, TRACES_PER_SECOND);
  /** The moving average of a trace's cost. */
  #costMs = FIRST_COST_MS;
  #isSafe = false;
  #isWatched = false;
  #isEager = false;
  #isRationed = false;
  /** @type {Map<string, Known>} by route */
  #known = new Map();
  /** @type {string[]} the routes that are due for a trace */
  #wanted = [];
  /** @type {Trace[]} ended traces, kept until the next beat shows whether the loop was late */
  #ended = [];
  /** @type {[since: number, until: number][]} */
  #lateSpans = [];
  #beatAt = now();

  /**
   * @param {import("../../budget").Budget} budget
   * @param {import("../tally").Tally} tally
   */
  constructor(budget, tally) {
    this.#budget = budget;
    this.#tally = tally;
    this.#recorder = new Recorder(budget);
  }

  /** @param {import("../../../transport/detail").Detail} detail */
  configure({ level, wanted, roots }) {
    setAppRoots(roots);
    this.#isSafe = mayUseHooks(level);
    this.whyNot = this.#isSafe ? undefined : NO_HOOKS;
    this.#isWatched = level === "full" || wanted.includes("routes");
    this.#plan(now());
    if (!this.#isSafe) this.stop();
  }

  /** True after a trace has ended, so that its async hook is removed promptly. */
  get needsNextBeat() {
    return this.#ended.length > 0;
  }

  /** @param {Request} request called from the callback that will go on to serve it */
  onBegin(request) {
    if (!this.#isEager && !this.#wanted.length) return;
    try {
      const wanted = this.#wanted.findIndex((route) => request.mayBe(route));
      if (wanted < 0 && !this.#isEager) return;
      if (this.#allowance.left < 1 || this.#recorder.traces.size >= MAX_OPEN_TRACES) return;
      // Streams are not counted here. They may last long, and must not keep other routes from being traced.
      const open = this.#recorder.recording().filter(({ answeredAt }) => answeredAt === Infinity).length;
      if (wanted < 0 && uniform() > chanceBeside(open)) return;
      const fullness = this.#budget.fullness("time", open * this.#costMs);
      if (open >= MAX_AT_ONCE || fullness <= (wanted < 0 ? EAGER_FULLNESS : 0) || !this.#allowance.take()) return;
      const known = wanted < 0 ? undefined : this.#known.get(this.#wanted.splice(wanted, 1)[0]);
      if (known) known.tracedAt = request.began;
      this.#recorder.begin(request);
    } catch (error) {
      failed.time = error;
    }
  }

  /**
   * @param {Request} request
   * @param {boolean} answered
   */
  onEnd(request, answered) {
    const ms = Number(request.endedAt) - request.began;
    const trace = this.#recorder.traces.size ? this.#recorder.end(request) : undefined;
    if (trace && answered) this.#ended.push(trace);
    if (answered && (trace || ms >= SLOW_MS || !this.#isRationed)) this.#note(request, ms, Boolean(trace));
  }

  /**
   * @param {number} since
   * @param {number} at
   * @param {boolean} isRationed whether there are too many requests to follow them all
   */
  onBeat(since, at, isRationed) {
    this.#isRationed = isRationed;
    this.#allowance.refill(at - this.#beatAt);
    this.#beatAt = at;
    this.#noteLateness(since, at);
    this.#recorder.onBeat(at - LONGEST_TRACE_MS);
    this.#explainOne();
    this.#plan(at);
  }

  flush() {
    while (this.#ended.length) this.#explainOne();
  }

  stop() {
    this.#recorder.stop();
  }

  #explainOne() {
    const trace = this.#ended.shift();
    const route = trace?.request.routeIfNamed();
    if (!trace || !route) return;
    const began = now();
    this.#costMs += (trace.costMs - this.#costMs) / 4;
    const explained = explain(trace, this.#lateSpans);
    this.#tally.addTrace(route, explained);
    if (explained.runningMs >= Math.max(RUNNING.ms, explained.ms * RUNNING.share)) this.ranAt = began;
    this.#budget.spend("time", now() - began);
  }

  /**
   * @param {number} since
   * @param {number} at
   */
  #noteLateness(since, at) {
    if (at - since < LAGGING_GAP_MS || !(this.#recorder.traces.size || this.#ended.length)) return;
    this.#lateSpans.push([since + HEARTBEAT_MS, at]);
    if (this.#lateSpans.length > MAX_LATE_SPANS) this.#lateSpans.shift();
  }

  /**
   * @param {Request} request
   * @param {number} ms
   * @param {boolean} wasTraced
   */
  #note(request, ms, wasTraced) {
    const [route, at] = [request.routeIfNamed(), Number(request.endedAt)];
    if (route === undefined) return;
    let known = this.#known.get(route);
    if (!known) {
      known = { endedAt: 0, tracedAt: -Infinity, isSlow: false, longestMs: 0, boostedAt: -Infinity };
      this.#known.set(route, known);
    }
    known.endedAt = at;
    if (wasTraced) Object.assign(known, { tracedAt: at, isSlow: false, longestMs: Math.max(known.longestMs, ms) });
    known.isSlow ||= ms >= SLOW_MS;
    if (ms >= Math.max(UNEXPLAINED_MS, 2 * known.longestMs) && at - known.boostedAt >= BOOST_EVERY_MS) {
      known.boostedAt = at;
      this.#budget.noteTrouble(at);
    }
  }

  /** @param {number} at */
  #plan(at) {
    this.#isEager =
      this.#isSafe && (this.#isWatched || !this.#isRationed) && this.#budget.fullness("time") > EAGER_FULLNESS;
    if (!this.#isSafe || !this.#known.size) return;
    const due = [...this.#known].filter(([route, { endedAt, tracedAt, isSlow }]) => {
      if (at - endedAt > BOOST_EVERY_MS) this.#known.delete(route);
      if (at - endedAt > ACTIVE_MS) return false;
      return isSlow ? at - tracedAt >= RETRACE_MS.slow : !this.#isRationed && at - tracedAt >= RETRACE_MS.quick;
    });
    due.sort(([, one], [, other]) => Math.sign(one.tracedAt - other.tracedAt) || 0);
    this.#wanted = due.slice(0, MAX_WANTED).map(([route]) => route);
  }
}

module.exports = { Timing };
