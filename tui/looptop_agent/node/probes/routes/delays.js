// Which requests a stall delayed. Those that arrived in it wait in the kernel, and are read before the loop next idles.
"use strict";

const { performance } = require("node:perf_hooks");
const { HEARTBEAT_MS, round } = require("../../transport/protocol");

/** @typedef {import("./request").Request} Request */

const CAUGHT_UP_IDLE_MS = 1;
const LONGEST_CATCH_UP_MS = 40;
const MAX_ENDED = 20_000; // between two beats

class Stall {
  /** @type {Set<Request>} */
  requests = new Set();
  /** A client asks again only after its answer, so its next request did not wait. */
  sockets = new WeakSet();
  #idle = performance.nodeTiming.idleTime;

  /**
   * @param {number} since
   * @param {number} at
   */
  constructor(since, at) {
    this.since = since;
    this.at = at;
  }

  /** @param {number} at */
  isCaughtUp(at) {
    return performance.nodeTiming.idleTime - this.#idle > CAUGHT_UP_IDLE_MS || at - this.at > LONGEST_CATCH_UP_MS;
  }
}

class Delays {
  #mailbox;
  /** @type {Request[]} since the last beat */
  #ended = [];
  /** @type {Stall | null} */
  #stall = null;

  /** @param {import("../../transport/mailbox").Mailbox} mailbox */
  constructor(mailbox) {
    this.#mailbox = mailbox;
  }

  /** @param {Request} request */
  onStart(request) {
    const stall = this.#stall;
    if (!stall || stall.isCaughtUp(request.began) || stall.sockets.has(request.socket)) return;
    stall.sockets.add(request.socket);
    stall.requests.add(request);
  }

  /** @param {Request} request one that was answered */
  onEnd(request) {
    if (this.#ended.length < MAX_ENDED) this.#ended.push(request);
  }

  /**
   * @param {number} since
   * @param {number} at
   * @param {Iterable<Request> | null} inFlight null unless this beat ended a stall
   */
  onBeat(since, at, inFlight) {
    if (inFlight || this.#stall?.isCaughtUp(at)) this.report();
    if (inFlight) {
      const stall = new Stall(since, at);
      // One that ended before the beat was due was over before the stall.
      for (const request of this.#ended)
        if (Number(request.endedAt) > since + HEARTBEAT_MS) stall.requests.add(request);
      for (const request of inFlight) {
        stall.requests.add(request);
        stall.sockets.add(request.socket);
      }
      this.#stall = stall;
    }
    if (this.#ended.length) this.#ended = [];
  }

  report() {
    const stall = this.#stall;
    if (!stall) return;
    this.#stall = null;
    const counts = new Map();
    for (const request of stall.requests) {
      const route = request.route();
      counts.set(route, (counts.get(route) ?? 0) + 1);
    }
    this.#mailbox.post({ type: "delayed", since: round(stall.since), at: round(stall.at), routes: [...counts] });
  }
}

module.exports = { Delays, LONGEST_CATCH_UP_MS };
