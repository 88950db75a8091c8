// One loop, as the watcher sees it: turns its notes into messages, and asks for samples.
//
// A loop rests while it dozes, or while a Worker is parked in Atomics.wait. It takes no beat then, and is not late.
"use strict";

const { Cell, Figure, Wanted } = require("../transport/mailbox");
const { DOZE_MS, HEARTBEAT_MS, now, round } = require("../transport/protocol");
const { ThreadClock } = require("../probes/thread_clock");
const { Interrupts } = require("./interrupts");
const { Profile } = require("./profile");
const { Series } = require("./series");
const { mapStack, mapStacksIn } = require("./source_maps");

/** @typedef {import("../transport/protocol").Message} Message */

const GC_NEWS_MS = 10;
const BULK = new Set(["routes", "waits", "unavailable"]);
const COUNTERS_MS = 1000;
const COUNTERS_WHILE_WAITING_MS = 200;
const QUIET_MS = 2 * DOZE_MS; // how long readers are told that the agent of a resting loop may be silent
const PARKED_NEWS_MS = 50;
const UNTOLD_WAKE_MS = 250; // native code cannot say when the loop woke, so after this long it is estimated

/**
 * Starting at the threshold itself would leave a stall that just reaches it with no sample.
 * @param {number} thresholdMs
 */
const firstSampleMs = (thresholdMs) => HEARTBEAT_MS + Math.min(Math.max(thresholdMs / 2, 5), 100);

class WatchedLoop {
  ended = false;
  holdUntil = 0;
  interrupts;
  profile;
  #isWorker;
  #mailbox;
  #cells;
  #outbox;
  /** @type {Message} */
  #description = { type: "loop", loop: 0 };
  #news = false;
  #countedAt = 0;
  #seesIdle = false;
  #mayBeQuiet = false;
  /** @type {ThreadClock | null} */
  #clock = null;
  /** @type {Series | null} null while the loop does not run */
  #series = null;
  /** @type {{idleAt: number, askedAt: number | null} | null} while it dozes: when it was last seen idle, and awake */
  #doze = null;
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
    this.#isWorker = threadId !== 0;
    this.#mailbox = mailbox;
    this.#cells = mailbox.cells;
    this.#outbox = outbox;
    this.interrupts = new Interrupts(threadId, mailbox.cells);
    this.profile = new Profile(mailbox.figures, this.#isWorker, (message) =>
      outbox.putBulk({ ...message, loop: this.#id }),
    );
  }

  get isResting() {
    return this.#doze !== null || (this.#mayBeQuiet && this.#parkedAt !== 0);
  }

  get #id() {
    return this.#description.loop;
  }

  get #parkedAt() {
    return this.#mailbox.figures[Figure.PARKED_AT];
  }

  /**
   * @param {import("../transport/detail").Detail} detail
   * @param {number} thresholdMs
   */
  putWishes(detail, thresholdMs) {
    this.#mailbox.putWishes(detail, thresholdMs);
    this.#seesIdle ||= this.#clock?.isPolling() ?? false;
    if (this.#series) this.profile.configure(detail, this.#seesIdle);
    this.#mayBeQuiet = detail.doze;
    // Only the kernel can tell that a dozing loop has woken into a stall.
    const mayDoze = detail.doze && this.#seesIdle && !this.profile.periodMs;
    Atomics.store(this.#cells, Cell.MAY_DOZE, Number(mayDoze));
    if (this.#doze && !mayDoze) this.interrupts.ask(0);
  }

  /** Whether there is something that readers should not have to wait for. */
  takeNews() {
    const news = this.#news;
    this.#news = false;
    return news;
  }

  /**
   * Before this time, there is no need to check.
   * @param {number} at
   * @param {number} thresholdMs
   */
  quietUntil(at, thresholdMs) {
    if (this.#cells[Cell.NOTED] && this.profile.periodMs) this.read(thresholdMs);
    if (this.#series?.due !== null || this.#cells[Cell.NOTED]) return 0;
    const isIdle = this.#doze ? this.#isStillDozing(at) : this.#parkedAt !== 0;
    return isIdle || !this.#doze ? (isIdle ? at : this.#mailbox.latestBeat()) + firstSampleMs(thresholdMs) : 0;
  }

  /** @param {number} thresholdMs */
  read(thresholdMs) {
    for (const note of this.#mailbox.take()) {
      if (note.type === "beat") this.#onBeat(note, thresholdMs);
      else if (note.type === "began") this.#onBegan(note);
      else if (note.type === "role") this.#describe({ role: note.role });
      else if (note.type === "dozing") this.#onDozing();
      else if (note.type === "rested") this.#onRested(note.at);
      else if (note.type === "look") this.#onLook(note);
      else if (note.type === "entered") this.#entered = note;
      else if (note.type === "figures") this.#figures = note;
      else if (BULK.has(note.type)) this.#outbox.putBulk({ ...mapStacksIn(note), loop: this.#id });
      else this.#put({ ...note, stack: note.stack && mapStack(note.stack) });
    }
    const count = Atomics.exchange(this.#cells, Cell.DROPPED, 0);
    if (count) this.#outbox.put({ type: "dropped", count });
  }

  /**
   * Reads the mailbox, takes the sample that is due, and gives the time of the next.
   * @param {number} at
   * @param {number} thresholdMs
   */
  check(at, thresholdMs) {
    // Before reading, or an answer that came just now would be taken for that of the next request.
    const unanswered = Atomics.load(this.#cells, Cell.WANTED) & Wanted.STALL;
    const parkedAt = this.#parkedAt;
    this.read(thresholdMs);
    this.interrupts.repair(at);
    const later = at + firstSampleMs(thresholdMs);
    if (!this.#series) return later;
    const due = this.#series.due ?? this.#series.since + firstSampleMs(thresholdMs);
    if (at < due) return due;
    if (this.#doze && this.#isStillDozing(at)) return later;
    const times = this.#clock?.times();
    if (!times && this.#isWorker) return this.#onTerminated();
    if (parkedAt) return this.#onParked(parkedAt, at, times?.cpu ?? 0, thresholdMs);
    const entered = Atomics.load(this.#cells, Cell.IN_CALL) ? this.#entered : null;
    if (this.#doze && !this.#learnWake(this.#doze, at, entered)) return at + HEARTBEAT_MS;

    const series = this.#series;
    const cpu = times?.cpu ?? series.estimateCpu(at);
    if (unanswered && series.askedFor !== null) {
      this.#put(series.unanswered(at, cpu, entered));
    } else {
      series.askedFor = due;
      this.interrupts.ask(Wanted.STALL);
    }
    if (!series.announced && series.seenAt - series.since - HEARTBEAT_MS >= thresholdMs) {
      series.announced = this.#news = true;
    }
    if (series.announced) this.profile.count(at, Infinity);
    return series.checked(at);
  }

  /**
   * Takes a sample for the profile, unless the loop is idle.
   * @param {number} thresholdMs
   */
  sampleProfile(thresholdMs) {
    if (!this.profile.periodMs || this.#parkedAt) return;
    const isOpen = (Atomics.load(this.#cells, Cell.WANTED) & Wanted.PROFILE) !== 0;
    if (this.#cells[Cell.NOTED]) this.read(thresholdMs);
    // A late loop that sleeps in a poll is in another loop's, such as spawnSync's.
    const isLate = now() - this.#mailbox.figures[Figure.LATEST_BEAT] > 2 * HEARTBEAT_MS;
    if (!isOpen && !isLate && this.#isPolling()) return;
    this.profile.onDue(isOpen);
    if (!isOpen) this.interrupts.ask(Wanted.PROFILE);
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
    this.#put({ type: "counters", at: round(at), ...this.#figures.figures, pools });
  }

  close() {
    this.#clock?.close();
    if (this.#isWorker) Atomics.store(this.#cells, Cell.CLOSED, 1);
  }

  /** @param {Message} message */
  #put(message) {
    this.#outbox.put({ ...message, loop: this.#id });
  }

  /** @param {object} changes */
  #describe(changes) {
    this.#description = { ...this.#description, ...changes };
    this.#put(this.#description);
    this.#news = true;
  }

  /** @param {Message} note */
  #onBegan({ at, cpu, loop, about }) {
    this.#clock?.close();
    this.#clock = this.interrupts.clock = new ThreadClock(loop);
    this.#series = new Series(at, cpu);
    this.#doze = null;
    this.#describe({ loop, since: round(at), runtime: "node", ...about });
    this.#outbox.putBeat(loop, at, at, 0, true);
    this.profile.count(at, 0);
  }

  /**
   * @param {Message} note
   * @param {number} thresholdMs
   */
  #onBeat({ since: told, at, idle, cpu, running }, thresholdMs) {
    const series = this.#series;
    if (series && running && at <= series.since) return; // it was told while the thread was parked
    const since = series?.beganInDoze ? series.since : told;
    if (series && series.since === since && at - since >= firstSampleMs(thresholdMs)) {
      this.#put(series.sample(at, cpu, { final: true }));
      this.holdUntil = at + GC_NEWS_MS;
    }
    this.#outbox.putBeat(this.#id, since, at, idle, running);
    this.profile.count(at, at - since - idle);
    if (!running) this.profile.stop();
    this.#series = running ? new Series(at, cpu) : null;
    this.#doze = null;
    this.ended = !running;
  }

  /** @param {Message} look */
  #onLook(look) {
    const heldMs = this.interrupts.heldMs(look);
    if (look.wanted & Wanted.PROFILE) this.profile.onLook(look, heldMs, this.#seesIdle);
    if (!(look.wanted & Wanted.STALL)) return;
    if (this.#doze && look.woke) this.#endDoze(look.woke, true);
    const series = this.#series;
    if (!series || series.askedFor === null) return; // the loop had moved on
    // The time that the request was out for belongs to the stall, and must be told as unanswered.
    if (series.due === null && heldMs >= HEARTBEAT_MS) this.#put(series.unanswered(look.at, look.cpu, null));
    this.#put(series.answered(look, heldMs));
  }

  #isPolling() {
    return this.#seesIdle && !this.#cells[Cell.IN_CALL] && Boolean(this.#clock?.isPolling());
  }

  #onDozing() {
    if (!this.#series) return;
    this.#doze = { idleAt: this.#series.since, askedAt: null };
    this.#rest(this.#series.since, QUIET_MS);
  }

  /** @param {number} at */
  #isStillDozing(at) {
    const doze = this.#doze;
    if (doze?.askedAt !== null || at - (this.#series?.since ?? 0) > DOZE_MS + UNTOLD_WAKE_MS) return false;
    if (!this.#isPolling()) return false;
    doze.idleAt = at;
    return true;
  }

  /**
   * A dozing loop was seen awake. True once it is known since when.
   * @param {{idleAt: number, askedAt: number | null}} doze
   * @param {number} at
   * @param {Message | null} entered
   */
  #learnWake(doze, at, entered) {
    if (doze.askedAt === null) {
      doze.askedAt = at;
      this.interrupts.ask(Wanted.STALL);
      return false;
    }
    if (!entered?.woke && at - doze.askedAt < UNTOLD_WAKE_MS) return false;
    this.#endDoze(entered?.woke ?? (doze.idleAt + doze.askedAt) / 2, true);
    return true;
  }

  /**
   * @param {number} at
   * @param {boolean} inStall before the loop's heartbeat has woken
   */
  #endDoze(at, inStall) {
    const askedAt = this.#doze?.askedAt ?? null;
    this.#doze = null;
    this.#rest(at, 0);
    if (this.#series && inStall) Object.assign(this.#series, { askedFor: askedAt, beganInDoze: true });
  }

  /** @param {number} at */
  #onRested(at) {
    if (this.#doze) this.#endDoze(at, false);
    else if (!this.#series?.beganInDoze) this.#rest(at, 0);
  }

  /**
   * @param {number} parkedAt
   * @param {number} at
   * @param {number} cpu
   * @param {number} thresholdMs
   */
  #onParked(parkedAt, at, cpu, thresholdMs) {
    const since = this.#series?.since ?? at;
    this.#onBeat({ type: "beat", since, at: parkedAt, idle: 0, cpu, running: true }, thresholdMs);
    this.#rest(at, this.#mayBeQuiet ? QUIET_MS : 0);
    return at + PARKED_NEWS_MS;
  }

  /**
   * Tells that the loop was idle from its last beat or rest until this time.
   * @param {number} until
   * @param {number} quiet
   */
  #rest(until, quiet) {
    if (!this.#series) return;
    const { since, cpu } = this.#series;
    const at = Math.max(since, until);
    this.#put({ type: "dozed", since: round(since), at: round(at), quiet });
    this.profile.count(at, 0);
    this.#series = new Series(at, cpu);
  }

  /** A terminated Worker takes no last beat. It is known to have run until its last sample. */
  #onTerminated() {
    if (this.#series) this.#outbox.putBeat(this.#id, this.#series.since, this.#series.seenAt, 0, false);
    this.profile.stop();
    this.#series = null;
    this.ended = true;
    return Infinity;
  }
}

module.exports = { WatchedLoop };
