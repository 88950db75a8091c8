// Records what a traced request makes and runs: each promise, timer and socket, and which run of code settled what.
// It keeps ids, lines and times, and none of the app's objects.
"use strict";

const { createHook, executionAsyncId } = require("node:async_hooks");
const { failed } = require("../../../failures");
const { now } = require("../../../transport/protocol");
const { nextAsyncId } = require("../../internals");
const { HOOK_MS } = require("../following");
const { NOWHERE, placeOfCaller } = require("./places");
const { Queues } = require("./queues");

/** @typedef {import("../request").Request} Request */
/** @typedef {import("./places").Place} Place */
/** @typedef {{run: Run | undefined, at: number}} Moment its run is undefined if that was no code of this request's */

const MAX_STEPS = 3000; // of one request. What it does after that is unknown.
const STACKS_A_RUN = 100; // a few milliseconds
const SAME_TURN_MS = 5;
const LONGEST_CHARGE_MS = 0.2; // a longer time was a collection, or a wait for a core
// Stacks that keep taking this long are really costly: in a long chain of `then`s, V8 walks the whole chain for each.
const COSTLY_MS = 0.7;
const MAX_COSTLY = 3;

/** An async resource. */
class Step {
  /** @type {Step | undefined} for an await or a then, the promise that it waits for */
  awaited;
  hasParent = false;
  /** @type {Moment | undefined} of a promise */
  settled;
  /** @type {Run | undefined} its latest */
  run;
  /** @type {Step[] | undefined} the thens of one Promise.all */
  group;

  /**
   * @param {Trace} trace
   * @param {string} type
   * @param {Moment} made
   * @param {Place} place
   */
  constructor(trace, type, made, place) {
    this.trace = trace;
    this.type = type;
    this.made = made;
    this.place = place;
    /** @type {Place} the nearest with a line of the app's, among those that led to it */
    this.origin = place.own ? place : (place === NOWHERE && made.run?.origin) || (made.run?.step.origin ?? place);
    if (made.run) made.run.origin = this.origin;
  }
}

/** One callback, or one job of a promise. */
class Run {
  ended = Infinity;
  stacks = 0;
  /** @type {Place | undefined} of the latest step that it made */
  origin;

  /**
   * @param {Step} step
   * @param {number} began
   */
  constructor(step, began) {
    this.step = step;
    this.began = began;
    this.previous = step.run;
    /** True for an await's or a `then`'s job. Any other promise job adopts the thenable that resolved its promise. */
    const isContinuation = step.hasParent && !step.run && (!step.awaited || step.awaited.settled);
    /** @type {Moment | undefined} for the latter, the end of the run that resolved it: a guess, as no hook tells */
    this.queued =
      step.type === "PROMISE" && !isContinuation
        ? endOf(step.run ?? (step.hasParent ? step.made.run : step.trace.latestRun), began)
        : undefined;
  }
}

/** @type {(run: Run | undefined, now: number) => Moment} */
const endOf = (run, now) => ({ run, at: Math.min(run?.ended ?? now, now) });

class Trace {
  /** @type {Run | undefined} */
  latestRun;
  /** @type {number[]} */
  ids = [];
  /** @type {Step | undefined} */
  latest;
  /** @type {Moment} where the explanation starts from, backwards */
  last;
  /** @type {import("./queues").Queued[]} */
  queued = [];
  isCut = false;
  /** When its answer began, if that is a stream. */
  answeredAt = Infinity;
  /** The time that the recording itself added to the request. */
  costMs = 0;

  /** @param {Request} request */
  constructor(request) {
    this.request = request;
    this.last = { run: undefined, at: request.began };
  }
}

class Recorder {
  /** @type {Map<Request, Trace>} */
  traces = new Map();
  /** @type {Map<number, Step>} by async id */
  #steps = new Map();
  #budget;
  #queues;
  /** 0 while the hook is off */
  #chargedId = 0;
  #costlyInARow = 0;
  // Not v8.promiseHooks: beside another hook, they make a stack overflow fatal.
  #hook = createHook({
    init: (id, type, triggerId, resource) => this.#onInit(id, type, triggerId, resource),
    before: (id) => this.#onBefore(id),
    after: (id) => this.#onAfter(id),
    promiseResolve: (id) => this.#onResolve(id),
  });

  /** @param {import("../../budget").Budget} budget */
  constructor(budget) {
    this.#budget = budget;
    this.#queues = new Queues(() => this.#running(), budget);
  }

  /** The traces that still record. */
  recording() {
    return [...this.traces.values()].filter(({ isCut }) => !isCut);
  }

  /** @param {Request} request */
  begin(request) {
    const id = executionAsyncId();
    // Without an async id of its own, this request's code could not be told from another request's.
    if (!id || this.#steps.get(id)?.type === "Request") return;
    const trace = new Trace(request);
    const root = new Step(trace, "Request", trace.last, NOWHERE);
    trace.latestRun = root.run = new Run(root, request.began);
    trace.last = { run: root.run, at: request.began };
    for (const each of new Set([id, request.inputAsyncId() ?? id])) {
      trace.ids.push(each);
      this.#steps.set(each, root);
    }
    this.traces.set(request, trace);
    this.#queues.observeLoaded();
    this.#chargedId ||= nextAsyncId();
    this.#hook.enable();
  }

  /** @param {Request} request in the callback that ends it */
  end(request) {
    const trace = this.traces.get(request);
    if (!trace) return undefined;
    const run = this.#running();
    // If another request's code gave the answer, nothing shows which of this request's own work it waited for.
    if (!trace.isCut) trace.last = { run: run?.step.trace === trace ? run : undefined, at: Number(request.endedAt) };
    this.traces.delete(request);
    this.#forget(trace);
    return trace;
  }

  /** @param {number} tooOld a request that began before this is not followed any further */
  onBeat(tooOld) {
    for (const [request, trace] of this.traces) {
      if (request.began >= tooOld) break;
      this.#cut(trace);
      this.traces.delete(request);
    }
    if (!this.#chargedId) return;
    const id = nextAsyncId();
    this.#budget.spend("time", (id - this.#chargedId) * HOOK_MS);
    if (this.#budget.fullness("time") <= -1) for (const trace of this.traces.values()) this.#cut(trace);
    this.#chargedId = this.#steps.size ? id : 0;
    if (!this.#chargedId) this.#hook.disable();
  }

  stop() {
    this.#hook.disable();
    this.#queues.stop();
    this.#chargedId = 0;
    this.#steps.clear();
    this.traces.clear();
  }

  #running() {
    return this.#steps.get(executionAsyncId())?.run;
  }

  /** @param {Trace} trace */
  #cut(trace) {
    trace.isCut = true;
    this.#forget(trace);
  }

  /** @param {Trace} trace */
  #forget(trace) {
    for (const id of trace.ids.splice(0)) if (this.#steps.get(id)?.trace === trace) this.#steps.delete(id);
    this.#queues.forget(trace);
  }

  /**
   * @param {Trace} trace
   * @param {number} ms
   */
  #charge(trace, ms) {
    this.#costlyInARow = ms >= COSTLY_MS ? this.#costlyInARow + 1 : 0;
    trace.costMs += Math.min(ms, LONGEST_CHARGE_MS);
    this.#budget.spend("time", this.#costlyInARow < MAX_COSTLY ? Math.min(ms, LONGEST_CHARGE_MS) : Infinity);
    if (this.#costlyInARow >= MAX_COSTLY) this.#cut(trace);
  }

  // If any of the next four threw, Node would end the process.

  /**
   * @param {number} id
   * @param {string} type
   * @param {number} triggerId for an await or a then, the promise that it waits for
   * @param {object} resource
   */
  #onInit(id, type, triggerId, resource) {
    try {
      const run = this.#running();
      if (!run || type === "looptop") return;
      const { trace } = run.step;
      if (trace.ids.length >= MAX_STEPS) return this.#cut(trace);
      const at = now();
      const isInnerTick = type === "TickObject" && run.step.type === "PROMISE" && !run.step.place.own;
      const place = isInnerTick || run.stacks++ >= STACKS_A_RUN ? NOWHERE : placeOfCaller();
      if (!place) return this.#cut(trace); // without it, the time would go to whichever line came before
      const step = new Step(trace, type, { run, at }, place);
      if (type === "PROMISE") this.#link(step, triggerId);
      else this.#queues.onResource(step, id, resource);
      trace.ids.push(id);
      this.#steps.set(id, step);
      if (place !== NOWHERE) this.#charge(trace, now() - at);
    } catch (error) {
      failed.time = error;
    }
  }

  /** @param {number} id */
  #onBefore(id) {
    try {
      this.#queues.onRun(id);
      const step = this.#steps.get(id);
      if (step) step.trace.latestRun = step.run = new Run(step, now());
    } catch (error) {
      failed.time = error;
    }
  }

  /** @param {number} id */
  #onAfter(id) {
    try {
      this.#queues.look();
      const step = this.#steps.get(id);
      if (!step?.run) return;
      step.run.ended = now();
      const { trace, run } = step;
      if (step.place.own || !trace.last.run?.step.place.own) trace.last = { run, at: run.ended };
      if (trace.answeredAt === Infinity && trace.request.stage() === "answering") trace.answeredAt = run.ended;
    } catch (error) {
      failed.time = error;
    }
  }

  /** @param {number} id */
  #onResolve(id) {
    try {
      const step = this.#steps.get(id);
      if (!step) return;
      const run = this.#running();
      step.settled = { run: run?.step.trace === step.trace ? run : undefined, at: now() };
    } catch (error) {
      failed.time = error;
    }
  }

  /**
   * @param {Step} step a promise
   * @param {number} triggerId
   */
  #link(step, triggerId) {
    const { trace, place } = step;
    const awaited = this.#steps.get(triggerId);
    step.hasParent = triggerId !== executionAsyncId();
    if (awaited?.trace === trace && step.hasParent) step.awaited = awaited;
    // When a job adopts a promise that a function returned, that promise was usually made in the run that queued the
    // job. That is a better guess at the run than the order of the jobs is.
    const job = step.made.run;
    const returnedIn = job?.queued && !job.previous && !job.step.hasParent ? step.awaited?.made.run : undefined;
    if (job && returnedIn && job.began - returnedIn.ended < SAME_TURN_MS) job.queued = endOf(returnedIn, job.began);
    const before = trace.latest?.made.run === step.made.run ? trace.latest : undefined;
    // Once a run has used up its stacks, it is assumed to be still in the Promise.all where it was last seen.
    if (place.combines || (place === NOWHERE && before?.group && step.awaited)) {
      step.group = before?.group ?? [];
      step.group.push(step);
    }
    trace.latest = step;
  }
}

module.exports = { Recorder, Run, Step, Trace };
