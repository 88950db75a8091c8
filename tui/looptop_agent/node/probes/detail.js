// The probes that run on a loop only while a reader asks for detail. Each is a module with a `create(mailbox)`.
"use strict";

const { quietly } = require("../quietly");
const { unpack } = require("../transport/detail");
const { Cell } = require("../transport/mailbox");

/**
 * @typedef {object} Probe
 * @property {(detail: import("../transport/detail").Detail) => void} configure at first and on a change; never off
 * @property {(since: number, at: number, stalled: boolean) => void} onBeat `stalled`: its lag reached the threshold
 * @property {() => void} stop reports what is left, and undoes every change to the process
 */

/** @type {Record<string, string>} the module of each, by its feature's name; none is loaded until it is asked for */
const MODULES = {};

class DetailProbes {
  #mailbox;
  #bits = 0;
  /** @type {Probe[]} */
  #probes = [];

  /** @param {import("../transport/mailbox").Mailbox} mailbox */
  constructor(mailbox) {
    this.#mailbox = mailbox;
  }

  /**
   * @param {number} since
   * @param {number} at
   */
  onBeat(since, at) {
    const { cells } = this.#mailbox;
    if (cells[Cell.DETAIL] !== this.#bits) this.#configure(cells[Cell.DETAIL], cells[Cell.STUCK_MS]);
    const stalled = at - since >= cells[Cell.STALL_GAP_MS];
    for (const probe of this.#probes) {
      try {
        probe.onBeat(since, at, stalled);
      } catch {
        // One probe's fault must not stop the others.
      }
    }
  }

  stop() {
    for (const probe of this.#probes.splice(0)) quietly(() => probe.stop());
  }

  /**
   * @param {number} bits
   * @param {number} stuckMs
   */
  #configure(bits, stuckMs) {
    this.#bits = bits;
    const detail = unpack(bits, stuckMs);
    if (detail.level === "off") return this.stop();
    for (const file of this.#probes.length ? [] : Object.values(MODULES)) {
      quietly(() => this.#probes.push(require(file).create(this.#mailbox)));
    }
    for (const probe of this.#probes) quietly(() => probe.configure(detail));
  }
}

module.exports = { DetailProbes, LOOP_FEATURES: Object.keys(MODULES) };
