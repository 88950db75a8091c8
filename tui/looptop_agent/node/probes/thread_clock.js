// The CPU time of one thread, as Linux tells it.
"use strict";

const { closeSync, openSync, readlinkSync, readSync } = require("node:fs"); // before they are wrapped

const buffer = Buffer.alloc(24);
const SPACE = 32;
const ZERO = 48;

/** The kernel's number for this thread, or null where there is no /proc. */
function nativeThreadId() {
  try {
    return Number(readlinkSync("/proc/thread-self").split("/").pop());
  } catch {
    return null;
  }
}

class ThreadClock {
  /** @type {number | null} */
  #fd = null;

  static ofThisThread() {
    return new ThreadClock(nativeThreadId() ?? process.pid);
  }

  /** @param {number} id */
  constructor(id) {
    this.id = id;
    try {
      this.#fd = openSync(`/proc/self/task/${id}/schedstat`, "r");
    } catch {
      // CPU time stays unknown.
    }
  }

  /** In milliseconds. Null where the kernel does not tell, and once the thread has gone. */
  read() {
    if (this.#fd === null) return null;
    try {
      const size = readSync(this.#fd, buffer, 0, buffer.length, 0);
      let ns = 0;
      for (let i = 0; i < size && buffer[i] !== SPACE; i++) ns = ns * 10 + buffer[i] - ZERO;
      return ns / 1e6;
    } catch {
      return null;
    }
  }

  close() {
    if (this.#fd !== null) closeSync(this.#fd);
    this.#fd = null;
  }
}

module.exports = { ThreadClock, nativeThreadId };
