// Answers the watcher's requests for a sample.
//
// A request is a raised cell and an interrupt. JavaScript takes the interrupt at once. Native code takes it only
// afterwards, at some other line, so the wrappers of known blockers look at the cell as their call returns.
"use strict";

const { executionAsyncId } = require("node:async_hooks");
const { Cell } = require("../transport/mailbox");
const { now } = require("../transport/protocol");
const { currentRoute } = require("./current_route");
const { Queues } = require("./queues");
const { captureStack } = require("./stacks");

// A stack costs more than most file calls do, so only this many of them are announced between two beats.
const SPARE_ANNOUNCEMENTS = 2;

class Sampler {
  /** @type {string | null} the outermost wrapped call that is running */
  call = null;
  #mailbox;
  #cells;
  #clock;
  #syncIo;
  #queues = new Queues();
  #running = false;
  #busy = false;
  #spare = 0;
  #identity = "";
  #callbacks = 0;

  /**
   * @param {import("../transport/mailbox").Mailbox} mailbox
   * @param {import("./thread_clock").ThreadClock} clock
   * @param {import("./sync_io").SyncIo | null} syncIo
   */
  constructor(mailbox, clock, syncIo) {
    this.#mailbox = mailbox;
    this.#cells = mailbox.cells;
    this.#clock = clock;
    this.#syncIo = syncIo;
  }

  onBeat() {
    this.#running = true;
    this.#spare = SPARE_ANNOUNCEMENTS;
    this.#cells[Cell.WANTED] = 0;
  }

  stop() {
    this.#running = false;
  }

  answer() {
    if (this.#cells[Cell.WANTED]) this.#guarded(this.#look, undefined);
  }

  /**
   * @param {import("./blockers").Blocker} blocker
   * @param {unknown} input its first argument
   */
  enter(blocker, input) {
    this.answer(); // a request from before the call must not be put down to it
    const risk = blocker.risk(input);
    if (risk === "slow" || (risk === "may-hang" && this.#spare-- > 0)) this.#guarded(this.#announce, blocker.name);
    if (this.#syncIo && blocker.traced) this.#guarded(this.#trace, blocker.name);
    this.call = blocker.name;
  }

  leave() {
    try {
      this.answer();
    } finally {
      this.#cells[Cell.IN_CALL] = 0;
      this.call = null;
    }
  }

  /**
   * @template T
   * @param {(argument: T) => void} step
   * @param {T} argument
   */
  #guarded(step, argument) {
    if (!this.#running) return;
    if (this.#busy || this.#mailbox.posting) {
      this.#cells[Cell.WANTED] = 0; // the agent interrupted itself; the watcher will ask again
      return;
    }
    this.#busy = true;
    try {
      step.call(this, argument);
    } catch {
      // Such as a stack that is about to overflow.
    } finally {
      this.#busy = false;
    }
  }

  #look() {
    const at = now();
    try {
      const { frames, whole } = captureStack();
      const queued = whole && this.#queues.holds(frames);
      if (queued) this.#queues.watch();
      const about = { call: this.call, callback: this.#countCallback(), drain: queued ? this.#queues.drains : null };
      this.#mailbox.post({
        type: "look",
        at,
        cpu: this.#clock.read(),
        stack: frames,
        route: currentRoute.find(),
        ...about,
      });
    } finally {
      Atomics.store(this.#cells, Cell.WANTED, 0);
    }
  }

  /**
   * Nothing answers during the call, so the watcher gets the stack beforehand.
   * @param {string} call
   */
  #announce(call) {
    this.#mailbox.post({
      type: "entered",
      call,
      stack: captureStack().frames,
      callback: this.#countCallback(),
      route: currentRoute.find(),
    });
    Atomics.store(this.#cells, Cell.IN_CALL, 1);
  }

  /** @param {string} call */
  #trace(call) {
    this.#syncIo?.count(call, captureStack().frames);
  }

  /** A number that stays the same for as long as samples fall in the same callback. */
  #countCallback() {
    const identity = `${executionAsyncId()} ${this.#queues.moves}`;
    if (identity !== this.#identity) this.#callbacks++;
    this.#identity = identity;
    return this.#callbacks;
  }
}

module.exports = { Sampler };
