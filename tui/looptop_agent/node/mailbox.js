// The memory that one loop shares with the watcher: a few cells, and a ring of notes that only the loop writes.
// Unlike a MessagePort it is bounded, wakes nobody, and can be read after its thread has been terminated.
"use strict";

const { parse, stringify } = JSON; // before they are wrapped

const Cell = Object.freeze({
  WRITTEN: 0,
  READ: 1,
  DROPPED: 2, // notes that did not fit
  WANTED: 3, // the watcher asks for a sample, and the loop has not answered
  IN_CALL: 4, // the loop is inside the call of its latest "entered" note
  SCENARIO: 5, // one more than the index of a scenario to run
  ADOPTED: 6, // the watcher reads this mailbox
  CLOSED: 7, // the watcher reads it no more
});

const CELL_BYTES = 64;
const RING_BYTES = 256 * 1024;

/** @typedef {import("./protocol").Message} Note */

class Mailbox {
  constructor(memory = new SharedArrayBuffer(CELL_BYTES + RING_BYTES)) {
    this.memory = memory;
    this.cells = new Int32Array(memory, 0, CELL_BYTES / 4);
    this.ring = Buffer.from(memory, CELL_BYTES);
    this.posting = false; // a sample can interrupt any code, and this too
  }

  /** @param {Note} note */
  post(note) {
    this.posting = true;
    try {
      this.#write(`${stringify(note)}\n`);
    } finally {
      this.posting = false;
    }
  }

  /** @returns {Note[]} */
  take() {
    const { cells, ring } = this;
    const from = cells[Cell.READ];
    const to = Atomics.load(cells, Cell.WRITTEN);
    if (from === to) return [];
    const text =
      from < to
        ? ring.toString("utf8", from, to)
        : Buffer.concat([ring.subarray(from), ring.subarray(0, to)]).toString();
    Atomics.store(cells, Cell.READ, to);
    return parse(`[${text.slice(0, -1).replaceAll("\n", ",")}]`);
  }

  /** @param {string} line */
  #write(line) {
    const { cells, ring } = this;
    const at = cells[Cell.WRITTEN];
    const size = Buffer.byteLength(line);
    const free = (Atomics.load(cells, Cell.READ) - at - 1 + RING_BYTES) % RING_BYTES;
    if (size > free) {
      Atomics.add(cells, Cell.DROPPED, 1);
      return;
    }
    if (at + size <= RING_BYTES) {
      ring.write(line, at);
    } else {
      const bytes = Buffer.from(line);
      bytes.copy(ring, 0, bytes.copy(ring, at));
    }
    Atomics.store(cells, Cell.WRITTEN, (at + size) % RING_BYTES);
  }
}

module.exports = { Cell, Mailbox };
