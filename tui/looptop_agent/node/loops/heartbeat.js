// The timer on one loop. It is unref'd, so it never keeps the process alive.
"use strict";

const { performance } = require("node:perf_hooks");
const { clearInterval, setInterval } = require("node:timers");
const { isMainThread, threadId } = require("node:worker_threads");
const { HEARTBEAT_MS, now } = require("../transport/protocol");
const { quietly } = require("../quietly");
const { onFirstTest } = require("./first_test");

const { nodeTiming } = performance;

const CPU_SLACK_MS = 3;
const LONGEST_LOADING_MS = 10_000;
const LOADING = /^(FSReqPromise|FileHandleCloseReq|CloseReq)$/;
const STANDARD_STREAM = /^(PipeWrap|TTYWrap|MessagePort)$/;

class Heartbeat {
  #mailbox;
  #clock;
  #onBeat;
  #timer;
  #forgetTests = onFirstTest(() => quietly(() => this.beginNow()));
  #createdAt = now();
  /** @type {number | null} null until the loop's first turn */
  #at = null;
  #idle = 0;
  /** @type {number | null} */
  #cpu = null;
  #busySinceCpu = 0;

  /**
   * @param {import("../transport/mailbox").Mailbox} mailbox
   * @param {import("../probes/thread_clock").ThreadClock} clock
   * @param {(at: number) => void} onBeat
   */
  constructor(mailbox, clock, onBeat) {
    this.#mailbox = mailbox;
    this.#clock = clock;
    this.#onBeat = onBeat;
    this.#timer = this.#every(1);
  }

  /** Without waiting for a first turn, for a loop that is known to run. It may be stuck already. */
  beginNow() {
    this.#forgetTests();
    clearInterval(this.#timer);
    this.#timer = this.#every(HEARTBEAT_MS);
    this.#onBeat(this.#begin());
  }

  /** Takes a last beat, so that a stall at the very end is not lost. */
  stop() {
    this.#forgetTests();
    clearInterval(this.#timer);
    if (this.#at !== null) this.#beat(this.#at, false);
  }

  /** @param {number} ms */
  #every(ms) {
    return setInterval(quietly, ms, () => this.#tick()).unref();
  }

  #tick() {
    if (this.#at !== null) {
      this.#onBeat(this.#beat(this.#at, true));
    } else if (!isLoadingEntry() || now() - this.#createdAt > LONGEST_LOADING_MS) {
      this.beginNow();
    }
  }

  #begin() {
    const at = now();
    this.#at = at;
    this.#idle = nodeTiming.idleTime;
    this.#cpu = this.#clock.read();
    const thread = isMainThread ? "main" : `worker ${threadId}`;
    this.#mailbox.post({ type: "began", at, cpu: this.#cpu, loop: this.#clock.id, thread });
    return at;
  }

  /**
   * @param {number} since
   * @param {boolean} running
   */
  #beat(since, running) {
    const at = now();
    const idle = nodeTiming.idleTime;
    const waited = idle - this.#idle;
    // A thread that was hardly busy has used hardly any CPU, so an idle loop seldom needs to ask.
    this.#busySinceCpu += at - since - waited;
    if (this.#busySinceCpu >= CPU_SLACK_MS) {
      this.#cpu = this.#clock.read();
      this.#busySinceCpu = 0;
    }
    this.#mailbox.postBeat(since, at, waited, this.#cpu, running);
    this.#at = at;
    this.#idle = idle;
    return at;
  }
}

/** ES modules are read on a loop that already turns. That is start-up too, as it is for CommonJS, and not lag. */
function isLoadingEntry() {
  if (process.mainModule) return false;
  const resources = process.getActiveResourcesInfo().filter((name) => !STANDARD_STREAM.test(name));
  return resources.length > 0 && resources.every((name) => LOADING.test(name));
}

module.exports = { Heartbeat };
