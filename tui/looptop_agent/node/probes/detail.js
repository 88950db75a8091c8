// The probes that run on a loop only while a reader asks for detail. Each is a module with a `create(mailbox)`.
"use strict";

const { failed, quietly } = require("../failures");
const { Cell } = require("../transport/mailbox");

/**
 * @typedef {object} Probe
 * @property {(detail: import("../transport/detail").Detail) => void} configure at first and on a change; never off
 * @property {(since: number, at: number, stalled: boolean) => void} onBeat `stalled`: its lag reached the threshold
 * @property {() => void} stop reports what is left, and undoes every change to the process
 */

/** @type {Record<string, string>} the module of each, by its feature's name; none is loaded until it is asked for */
const MODULES = { profile: "./spin", routes: "./routes", waits: "./waits" };
const FEATURES = /** @type {import("../failures").Feature[]} */ (Object.keys(MODULES));

class DetailProbes {
  #mailbox;
  #bits = 0;
  #stuckMs = 0;
  /** @type {{feature: import("../failures").Feature, probe: Probe}[]} */
  #probes = [];

  /** @param {import("../transport/mailbox").Mailbox} mailbox */
  constructor(mailbox) {
    this.#mailbox = mailbox;
    this.#follow(); // before the app's first line, so that no request or timer is missed
  }

  /**
   * @param {number} since
   * @param {number} at
   */
  onBeat(since, at) {
    this.#follow();
    const stalled = at - since >= this.#mailbox.cells[Cell.STALL_GAP_MS];
    for (const { feature, probe } of this.#probes) {
      try {
        probe.onBeat(since, at, stalled);
      } catch (error) {
        failed[feature] = error;
      }
    }
  }

  stop() {
    for (const { feature, probe } of this.#probes.splice(0)) quietly(() => probe.stop(), feature);
  }

  /** Does what the readers now ask for. */
  #follow() {
    const { cells } = this.#mailbox;
    const bits = cells[Cell.DETAIL];
    const stuckMs = cells[Cell.STUCK_MS];
    if (bits === this.#bits && stuckMs === this.#stuckMs) return;
    this.#bits = bits;
    this.#stuckMs = stuckMs;
    const detail = this.#mailbox.detail();
    if (detail.level === "off") return this.stop();
    for (const feature of this.#probes.length ? [] : FEATURES) {
      quietly(() => this.#probes.push({ feature, probe: require(MODULES[feature]).create(this.#mailbox) }), feature);
    }
    for (const { feature, probe } of this.#probes) quietly(() => probe.configure(detail), feature);
  }
}

module.exports = { DetailProbes, FEATURES };
