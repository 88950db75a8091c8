// One loop, as the watcher sees it: turns its notes into messages, and samples it while its heartbeat is late.
"use strict";

const { Cell } = require("../mailbox");
const { HEARTBEAT_MS, round } = require("../protocol");
const { ThreadClock } = require("../thread_clock");
const { interrupt } = require("./interrupts");
const { mapStack } = require("./source_maps");

/** @typedef {import("../protocol").Message} Message */

// A sample costs the loop about half a millisecond. The first few come quickly, to tell one callback from many.
const QUICK_SAMPLES = 4;
const QUICK_MS = 8;
const FASTEST_MS = 20;
const SLOWEST_MS = 50;
const REPEAT_STACK_MS = 1000; // for a reader who comes in the middle of a long stall
const GC_NEWS_MS = 10;
const COUNTERS_MS = 1000;
const COUNTERS_WHILE_WAITING_MS = 200;

/**
 * Starting at the threshold itself would leave a stall that just reaches it with no sample.
 * @param {number} thresholdMs
 */
const firstSampleMs = (thresholdMs) => HEARTBEAT_MS + Math.min(Math.max(thresholdMs / 2, 5), 100);

/** What has happened since one heartbeat. */
class Trail {
  /** @type {number | null} when the request that is out should have been answered */
  askedFor = null;
  /** @type {number | null} */
  due = null;
  stack = "";
  stackSentAt = 0;
  announced = false;
  checks = 0;

  /**
   * @param {number} since
   * @param {number | null} cpu
   */
  constructor(since, cpu) {
    this.since = since;
    this.cpu = cpu;
    this.seenAt = since;
  }
}

class WatchedLoop {
  ended = false;
  holdUntil = 0;
  #threadId;
  #mailbox;
  #outbox;
  #id = 0;
  #news = false;
  #countedAt = 0;
  /** @type {ThreadClock | null} */
  #clock = null;
  /** @type {Trail | null} null while the loop does not run */
  #trail = null;
  /** @type {Message | null} */
  #entered = null;
  /** @type {Message | null} */
  #figures = null;

  /**
   * @param {number} threadId
   * @param {import("../mailbox").Mailbox} mailbox
   * @param {import("./outbox").Outbox} outbox
   */
  constructor(threadId, mailbox, outbox) {
    this.#threadId = threadId;
    this.#mailbox = mailbox;
    this.#outbox = outbox;
  }

  /** Whether there is something that readers should not have to wait for. */
  takeNews() {
    const news = this.#news;
    this.#news = false;
    return news;
  }

  /**
   * Before this time, there is no need to read or check.
   * @param {number} thresholdMs
   */
  quietUntil(thresholdMs) {
    return this.#trail?.due === null ? this.#mailbox.glance() + firstSampleMs(thresholdMs) : 0;
  }

  /** @param {number} thresholdMs */
  read(thresholdMs) {
    for (const note of this.#mailbox.take()) {
      if (note.type === "beat") this.#onBeat(note, thresholdMs);
      else if (note.type === "began") this.#onBegan(note);
      else if (note.type === "look") this.#onLook(note);
      else if (note.type === "entered") this.#entered = note;
      else if (note.type === "figures") this.#figures = note;
      else this.#outbox.put({ ...note, loop: this.#id, stack: note.stack && mapStack(note.stack) });
    }
    const count = Atomics.exchange(this.#mailbox.cells, Cell.DROPPED, 0);
    if (count) this.#outbox.put({ type: "dropped", count });
  }

  /**
   * Reads the mailbox, takes the sample that is due, and gives the time of the next.
   * @param {number} at
   * @param {number} thresholdMs
   */
  check(at, thresholdMs) {
    // Before reading, or an answer that came just now would be taken for that of the next request.
    const unanswered = Atomics.load(this.#mailbox.cells, Cell.WANTED);
    this.read(thresholdMs);
    const trail = this.#trail;
    if (!trail) return at + firstSampleMs(thresholdMs);
    const due = trail.due ?? trail.since + firstSampleMs(thresholdMs);
    if (at < due) return due;
    const cpu = this.#clock?.read() ?? null;
    if (cpu === null && this.#threadId !== 0) {
      this.#onTerminated(trail);
      return Infinity;
    }
    if (unanswered && trail.askedFor !== null) {
      this.#onSilence(trail, at, cpu);
    } else {
      trail.askedFor = due;
      Atomics.store(this.#mailbox.cells, Cell.WANTED, 1);
      interrupt(this.#threadId);
    }
    if (!trail.announced && trail.seenAt - trail.since - HEARTBEAT_MS >= thresholdMs) {
      trail.announced = this.#news = true;
    }
    const period = Math.min(Math.max((at - trail.since) / 30, FASTEST_MS), SLOWEST_MS);
    trail.due = at + (++trail.checks < QUICK_SAMPLES ? QUICK_MS : period);
    return trail.due;
  }

  /**
   * @param {number} at
   * @param {import("./thread_pool").ThreadPool | null} pool the process's, which is told of with its main loop
   */
  count(at, pool) {
    if (!this.#figures || !this.#trail) return;
    pool?.probe(at);
    if (at - this.#countedAt < (pool?.hasNews(at) ? COUNTERS_WHILE_WAITING_MS : COUNTERS_MS)) return;
    this.#countedAt = at;
    const pools = pool?.report(at, this.#figures.poolSize) ?? [];
    this.#outbox.put({ type: "counters", loop: this.#id, at: round(at), ...this.#figures.figures, pools });
  }

  close() {
    this.#clock?.close();
    if (this.#threadId !== 0) Atomics.store(this.#mailbox.cells, Cell.CLOSED, 1);
  }

  /** @param {Message} note */
  #onBegan({ at, cpu, loop, thread }) {
    this.#id = loop;
    this.#clock?.close();
    this.#clock = new ThreadClock(loop);
    this.#trail = new Trail(at, cpu);
    this.#outbox.put({ type: "loop", loop, since: round(at), thread, runtime: "node" });
    this.#outbox.putBeat(loop, at, at, 0, true);
    this.#news = true;
  }

  /**
   * @param {Message} note
   * @param {number} thresholdMs
   */
  #onBeat({ since, at, idle, cpu, running }, thresholdMs) {
    const trail = this.#trail;
    if (trail && trail.since === since && at - since >= firstSampleMs(thresholdMs)) {
      this.#sample(trail, at, cpu, { final: true });
      this.holdUntil = at + GC_NEWS_MS;
    }
    this.#outbox.putBeat(this.#id, since, at, idle, running);
    this.#trail = running ? new Trail(at, cpu) : null;
    this.ended = !running;
  }

  /** @param {Message} note */
  #onLook({ at, cpu, stack, call, callback, drain }) {
    const trail = this.#trail;
    if (!trail || trail.askedFor === null) return; // the loop had moved on
    const late = round(Math.max(at - trail.askedFor, 0));
    trail.askedFor = null;
    this.#sample(trail, at, cpu, { late, call, callback, drain, stack: this.#stackIfNew(trail, at, stack) });
  }

  /**
   * No answer, so the loop is in native code.
   * @param {Trail} trail
   * @param {number} at
   * @param {number | null} cpu
   */
  #onSilence(trail, at, cpu) {
    if (this.#entered && Atomics.load(this.#mailbox.cells, Cell.IN_CALL)) {
      const { call, callback, stack } = this.#entered;
      this.#sample(trail, at, cpu, { call, callback, stack: this.#stackIfNew(trail, at, stack) });
    } else {
      this.#sample(trail, at, cpu, { unanswered: true });
    }
  }

  /**
   * A terminated Worker takes no last beat. It is known to have run until its last sample.
   * @param {Trail} trail
   */
  #onTerminated(trail) {
    this.#outbox.putBeat(this.#id, trail.since, trail.seenAt, 0, false);
    this.#trail = null;
    this.ended = true;
  }

  /**
   * @param {Trail} trail
   * @param {number} at
   * @param {import("../protocol").RawFrame[]} frames
   */
  #stackIfNew(trail, at, frames) {
    const stack = mapStack(frames);
    const text = JSON.stringify(stack);
    if (text === trail.stack && at - trail.stackSentAt < REPEAT_STACK_MS) return undefined;
    trail.stack = text;
    trail.stackSentAt = at;
    return stack;
  }

  /**
   * @param {Trail} trail
   * @param {number} at
   * @param {number | null} cpuClock
   * @param {object} facts
   */
  #sample(trail, at, cpuClock, facts) {
    const cpu = cpuClock === null || trail.cpu === null ? null : round(Math.max(cpuClock - trail.cpu, 0));
    trail.seenAt = Math.max(trail.seenAt, at);
    this.#outbox.put({ type: "sample", loop: this.#id, since: round(trail.since), at: round(at), cpu, ...facts });
  }
}

module.exports = { WatchedLoop };
