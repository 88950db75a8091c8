// Runs scenarios on the loop: one at a time, and only from the folders that the agent was started with.
"use strict";

const { clearTimeout, setTimeout } = require("node:timers");
const { Cell } = require("../mailbox");
const { clip, now, round } = require("../protocol");

/** @typedef {import("../settings").Scenario} Scenario */
/** @typedef {import("../lab").Lab} Lab */

const TIME_CAP_S = 30;

class Scenarios {
  #mailbox;
  #catalogue;
  /** @type {Lab | null} */
  #lab = null;
  #running = false;

  /**
   * @param {import("../mailbox").Mailbox} mailbox
   * @param {Scenario[]} catalogue
   */
  constructor(mailbox, catalogue) {
    this.#mailbox = mailbox;
    this.#catalogue = catalogue;
    if (catalogue.length) this.#lab = new (require("../lab").Lab)();
  }

  onBeat() {
    if (!this.#lab) return;
    const scenario = this.#catalogue[Atomics.exchange(this.#mailbox.cells, Cell.SCENARIO, 0) - 1];
    if (scenario && !this.#running) this.#run(scenario, this.#lab);
  }

  stop() {
    this.#lab?.close();
  }

  /**
   * @param {Scenario} scenario
   * @param {Lab} lab
   */
  async #run({ name, file }, lab) {
    this.#running = true;
    let since = now();
    let outcome;
    try {
      await lab.ready();
      const { run } = require(file);
      since = now();
      this.#mailbox.post({ type: "run_started", scenario: name, at: round(since) });
      outcome = { result: clip(await withTimeCap(() => run(lab))) };
    } catch (error) {
      outcome = { error: clip(error) };
    }
    const times = { since: round(since), at: round(now()) };
    this.#mailbox.post({ type: "run_ended", scenario: name, ...times, ...outcome, output: lab.takeOutput() });
    this.#running = false;
  }
}

/** @param {() => unknown} work */
async function withTimeCap(work) {
  let timer;
  const cap = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`It ran for over ${TIME_CAP_S} s.`)), TIME_CAP_S * 1000).unref();
  });
  try {
    return await Promise.race([work(), cap]);
  } finally {
    clearTimeout(timer);
  }
}

module.exports = { Scenarios };
