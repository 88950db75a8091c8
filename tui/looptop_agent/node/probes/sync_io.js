// Counts synchronous calls on a loop, however short. Each costs a stack, so this is opt-in.
"use strict";

const REPORT_MS = 200;
const MAX_STACKS = 64; // between two reports
const MAX_FRAMES = 24;

class SyncIo {
  #mailbox;
  /** @type {Map<string, import("../transport/protocol").Message>} */
  #calls = new Map();
  #due = 0;

  /** @param {import("../transport/mailbox").Mailbox} mailbox */
  constructor(mailbox) {
    this.#mailbox = mailbox;
  }

  /**
   * @param {string} name
   * @param {import("../transport/protocol").RawFrame[]} frames
   */
  count(name, frames) {
    const call = frames[0]?.[0].startsWith("node:internal/modules/") ? "require" : name;
    const stack = frames.filter(([file]) => !file.startsWith("node:")).slice(0, MAX_FRAMES);
    const key = `${call} ${stack}`;
    const known = this.#calls.get(key);
    if (known) known.count++;
    else if (stack.length && this.#calls.size < MAX_STACKS)
      this.#calls.set(key, { type: "sync_io", call, stack, count: 1 });
  }

  /** @param {number} at */
  onBeat(at) {
    if (at < this.#due) return;
    this.#due = at + REPORT_MS;
    this.report();
  }

  report() {
    for (const note of this.#calls.values()) this.#mailbox.post(note);
    this.#calls.clear();
  }
}

module.exports = { SyncIo };
