// Finds the line that keeps a spinning loop turning. V8 may inline so short a callback, and then no interrupt lands in
// it. So the next call of setImmediate is asked for its stack.
"use strict";

const timers = require("node:timers");
const { Figure } = require("../transport/mailbox");
const { observeCalls } = require("./observe_calls");
const { captureStack } = require("./stacks");
const { Wrappers } = require("./wrappers");

const PERIOD_MS = 1000;
const FEWEST_TURNS_A_MS = 2;
const MOST_EVENTS_A_TURN = 0.05;

class SpinProbe {
  #mailbox;
  /** @type {Wrappers | null} only until the next beat */
  #wrappers = null;
  #at = 0;
  #turns = Number.NaN;
  #events = Number.NaN;

  /** @param {import("../transport/mailbox").Mailbox} mailbox */
  constructor(mailbox) {
    this.#mailbox = mailbox;
  }

  configure() {}

  /**
   * @param {number} _since
   * @param {number} at
   */
  onBeat(_since, at) {
    if (this.#wrappers) this.stop();
    if (at - this.#at < PERIOD_MS) return;
    const { [Figure.TURNS]: turns, [Figure.EVENTS]: events } = this.#mailbox.figures;
    const isFast = turns - this.#turns >= (at - this.#at) * FEWEST_TURNS_A_MS;
    if (isFast && events - this.#events <= (turns - this.#turns) * MOST_EVENTS_A_TURN) this.#takeNextStack();
    [this.#at, this.#turns, this.#events] = [at, turns, events];
  }

  stop() {
    this.#wrappers?.remove();
    this.#wrappers = null;
  }

  #takeNextStack() {
    let taken = false;
    this.#wrappers = new Wrappers("profile");
    observeCalls(this.#wrappers, [timers, globalThis], "setImmediate", () => {
      if (taken) return;
      taken = true;
      this.#mailbox.post({ type: "queued", stack: captureStack().frames });
    });
  }
}

/** @param {import("../transport/mailbox").Mailbox} mailbox */
exports.create = (mailbox) => new SpinProbe(mailbox);
