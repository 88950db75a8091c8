// One loop, as the watcher sees it: turns its notes into messages, and samples it while its heartbeat is late.
"use strict";

const { Cell } = require("../transport/mailbox");
const { HEARTBEAT_MS, round } = require("../transport/protocol");
const { ThreadClock } = require("../probes/thread_clock");
const { interrupt } = require("./interrupts");
const { mapStack, mapStacksIn } = require("./source_maps");

/** @typedef {import("../transport/protocol").Message} Message */

// A sample costs the loop about half a millisecond. The first few come quickly, to tell one callback from many.
const QUICK_SAMPLES = 4;
const QUICK_MS = 8;
const FASTEST_MS = 20;
const SLOWEST_MS = 50;
const REPEAT_STACK_MS = 1000; // for a reader who comes in the middle of a long stall
const GC_NEWS_MS = 10;
const BULK = new Set(["routes", "waits", "unavailable"]);
const COUNTERS_MS = 1000;
const COUNTERS_WHILE_WAITING_MS = 200;

/**
 * Starting at the threshold itself would leave a stall that just reaches it with no sample.
 * @param {number} thresholdMs
 */
const firstSampleMs = (thresholdMs) => HEARTBEAT_MS + Math.min(Math.max(thresholdMs / 2, 5), 100);

/** What has happened since one heartbeat. */
class Series {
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
  /** @type {Series | null} null while the loop does not run */
  #series = null;
  /** @type {Message | null} */
  #entered = null;
  /** @type {Message | null} */
  #figures = null;

  /**
   * @param {number} threadId
   * @param {import("../transport/mailbox").Mailbox} mailbox
   * @param {import("../transport/outbox").Outbox} outbox
   */
  constructor(threadId, mailbox, outbox) {
    this.#threadId = threadId;
    this.#mailbox = mailbox;
    this.#outbox = outbox;
  }

  /**
   * @param {import("../transport/detail").Detail} detail
   * @param {number} thresholdMs
   */
  putWishes(detail, thresholdMs) {
    this.#mailbox.putWishes(detail, thresholdMs);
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
    return this.#series?.due === null ? this.#mailbox.latestBeat() + firstSampleMs(thresholdMs) : 0;
  }

  /** @param {number} thresholdMs */
  read(thresholdMs) {
    for (const note of this.#mailbox.take()) {
      if (note.type === "beat") this.#onBeat(note, thresholdMs);
      else if (note.type === "began") this.#onBegan(note);
      else if (note.type === "look") this.#onLook(note);
      else if (note.type === "entered") this.#entered = note;
      else if (note.type === "figures") this.#figures = note;
      else if (BULK.has(note.type)) this.#outbox.putBulk({ ...mapStacksIn(note), loop: this.#id });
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
    const series = this.#series;
    if (!series) return at + firstSampleMs(thresholdMs);
    const due = series.due ?? series.since + firstSampleMs(thresholdMs);
    if (at < due) return due;
    const cpu = this.#clock?.read() ?? null;
    if (cpu === null && this.#threadId !== 0) {
      this.#onTerminated(series);
      return Infinity;
    }
    if (unanswered && series.askedFor !== null) {
      this.#onSilence(series, at, cpu);
    } else {
      series.askedFor = due;
      Atomics.store(this.#mailbox.cells, Cell.WANTED, 1);
      interrupt(this.#threadId);
    }
    if (!series.announced && series.seenAt - series.since - HEARTBEAT_MS >= thresholdMs) {
      series.announced = this.#news = true;
    }
    const period = Math.min(Math.max((at - series.since) / 30, FASTEST_MS), SLOWEST_MS);
    series.due = at + (++series.checks < QUICK_SAMPLES ? QUICK_MS : period);
    return series.due;
  }

  /**
   * @param {number} at
   * @param {import("./thread_pool").ThreadPool | null} pool the process's, which is told of with its main loop
   */
  count(at, pool) {
    if (!this.#figures || !this.#series) return;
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
    this.#series = new Series(at, cpu);
    this.#outbox.put({ type: "loop", loop, since: round(at), thread, runtime: "node" });
    this.#outbox.putBeat(loop, at, at, 0, true);
    this.#news = true;
  }

  /**
   * @param {Message} note
   * @param {number} thresholdMs
   */
  #onBeat({ since, at, idle, cpu, running }, thresholdMs) {
    const series = this.#series;
    if (series && series.since === since && at - since >= firstSampleMs(thresholdMs)) {
      this.#sample(series, at, cpu, { final: true });
      this.holdUntil = at + GC_NEWS_MS;
    }
    this.#outbox.putBeat(this.#id, since, at, idle, running);
    this.#series = running ? new Series(at, cpu) : null;
    this.ended = !running;
  }

  /** @param {Message} note */
  #onLook({ at, cpu, stack, call, callback, drain, route }) {
    const series = this.#series;
    if (!series || series.askedFor === null) return; // the loop had moved on
    const late = round(Math.max(at - series.askedFor, 0));
    series.askedFor = null;
    this.#sample(series, at, cpu, { late, call, callback, drain, route, stack: this.#stackIfNew(series, at, stack) });
  }

  /**
   * No answer, so the loop is in native code.
   * @param {Series} series
   * @param {number} at
   * @param {number | null} cpu
   */
  #onSilence(series, at, cpu) {
    if (this.#entered && Atomics.load(this.#mailbox.cells, Cell.IN_CALL)) {
      const { call, callback, route, stack } = this.#entered;
      this.#sample(series, at, cpu, { call, callback, route, stack: this.#stackIfNew(series, at, stack) });
    } else {
      this.#sample(series, at, cpu, { unanswered: true });
    }
  }

  /**
   * A terminated Worker takes no last beat. It is known to have run until its last sample.
   * @param {Series} series
   */
  #onTerminated(series) {
    this.#outbox.putBeat(this.#id, series.since, series.seenAt, 0, false);
    this.#series = null;
    this.ended = true;
  }

  /**
   * @param {Series} series
   * @param {number} at
   * @param {import("../transport/protocol").RawFrame[]} frames
   */
  #stackIfNew(series, at, frames) {
    const stack = mapStack(frames);
    const text = JSON.stringify(stack);
    if (text === series.stack && at - series.stackSentAt < REPEAT_STACK_MS) return undefined;
    series.stack = text;
    series.stackSentAt = at;
    return stack;
  }

  /**
   * @param {Series} series
   * @param {number} at
   * @param {number | null} cpuClock
   * @param {object} facts
   */
  #sample(series, at, cpuClock, facts) {
    const cpu = cpuClock === null || series.cpu === null ? null : round(Math.max(cpuClock - series.cpu, 0));
    series.seenAt = Math.max(series.seenAt, at);
    this.#outbox.put({ type: "sample", loop: this.#id, since: round(series.since), at: round(at), cpu, ...facts });
  }
}

module.exports = { WatchedLoop };
