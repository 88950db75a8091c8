// Finds the line that keeps a spinning loop turning. V8 may inline so short a callback, and then no interrupt lands in
// it. So the next immediate is asked for its stack. Each calls its own `ref`, whichever copy of setImmediate made it.
"use strict";

const { hasQueuedImmediate, internals } = require("./internals");
const { observeCalls } = require("./observe_calls");
const { captureStack } = require("./stacks");
const { Wrappers } = require("./wrappers");

const PERIOD_MS = 1000;

class SpinProbe {
  #mailbox;
  /** @type {Wrappers | null} only until the next beat */
  #wrappers = null;
  #due = Infinity;

  /** @param {import("../transport/mailbox").Mailbox} mailbox */
  constructor(mailbox) {
    this.#mailbox = mailbox;
  }

  configure() {}

  get needsNextBeat() {
    return this.#wrappers !== null;
  }

  /**
   * A stack is taken once every look for a whole period has found an immediate queued. The model judges if it is a spin.
   * @param {number} _since
   * @param {number} at
   */
  onBeat(_since, at) {
    if (this.#wrappers) this.stop();
    if (!hasQueuedImmediate()) {
      this.#due = Infinity;
    } else if (at >= this.#due || this.#due === Infinity) {
      if (at >= this.#due) this.#takeNextStack();
      this.#due = at + PERIOD_MS;
    }
  }

  stop() {
    this.#wrappers?.remove();
    this.#wrappers = null;
  }

  #takeNextStack() {
    let taken = false;
    this.#wrappers = new Wrappers("profile");
    observeCalls(this.#wrappers, [internals()?.require("internal/timers").Immediate.prototype], "ref", () => {
      if (taken) return;
      taken = true;
      this.#mailbox.post({ type: "queued", stack: captureStack().frames });
    });
  }
}

/** @type {import("./detail").Create} */
exports.create = (mailbox) => new SpinProbe(mailbox);
