// The wait for libuv's thread pool, timed with a job that itself takes no time.
"use strict";

const { access } = require("node:fs");
const { now, round } = require("../transport/protocol");

// The first job fixes the pool's size, and apps set UV_THREADPOOL_SIZE as they start.
const FIRST_PROBE_MS = 1000;
const PROBE_MS = 300;
const NOTABLE_MS = 50;
const DEFAULT_SIZE = 4;
const LARGEST_SIZE = 1024;

class ThreadPool {
  /** @type {number | null} */
  #due = null;
  /** @type {number | null} */
  #queuedAt = null;
  /** @type {number | null} the longest wait since the last report; null before the first probe */
  #longest = null;

  get isProbing() {
    return this.#queuedAt !== null;
  }

  /** @param {number} at */
  probe(at) {
    this.#due ??= at + FIRST_PROBE_MS;
    if (at < this.#due || this.#queuedAt !== null) return;
    this.#due = at + PROBE_MS;
    const queuedAt = now();
    this.#queuedAt = queuedAt;
    this.#longest ??= 0;
    access("/", () => {
      this.#longest = Math.max(this.#longest ?? 0, now() - queuedAt);
      this.#queuedAt = null;
    });
  }

  /** @param {number} at */
  hasNews(at) {
    return this.#waiting(at) >= NOTABLE_MS;
  }

  /**
   * @param {number} at
   * @param {string | undefined} setting UV_THREADPOOL_SIZE, as the app sees it
   */
  report(at, setting) {
    if (this.#longest === null) return [];
    const waiting = round(this.#waiting(at));
    this.#longest = 0;
    const size = setting === undefined ? DEFAULT_SIZE : Math.min(Math.max(parseInt(setting, 10) || 1, 1), LARGEST_SIZE);
    return [{ name: "libuv", busy: null, size, queued: null, waiting }];
  }

  /** @param {number} at */
  #waiting(at) {
    return Math.max(this.#longest ?? 0, at - (this.#queuedAt ?? at));
  }
}

module.exports = { ThreadPool };
