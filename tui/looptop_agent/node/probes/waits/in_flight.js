// The requests in flight, by route and by what they wait for.
"use strict";

const { now, round } = require("../../transport/protocol");
const { Awaits } = require("./awaits");

/** @typedef {import("../routes/request").Request} Request */

// As shares of the time that counts as stuck, so that the line is known by then.
const SUSPECT_AFTER = 0.1;
const SETTLED_AFTER = 0.25;
// With too many requests to follow them all, tracing is costly. It waits until one is stuck, and is brief.
const BRIEF_TRACE_MS = 3500;
const BRIEF_TRACE_SETTLED_MS = 1000;
const BRIEF_TRACE_EVERY_MS = 60_000;

const WAITS = {
  answering: { on: "Response stream", category: "stream" },
  receiving: { on: "Request body", category: "stream" },
  sleeping: { on: "Timeout", category: "sleep" },
  unanswered: { on: "Handler", category: "other" },
};

/**
 * @param {Request} request
 * @param {boolean} sleeps
 * @returns {keyof WAITS}
 */
function stateOf({ incoming, response }, sleeps) {
  if (response._header) return "answering";
  if (!incoming.complete && incoming.readableLength === 0) return "receiving";
  return sleeps ? "sleeping" : "unanswered";
}

class InFlight {
  stuckMs = 0;
  awaits = new Awaits();
  #briefTraceAt = -Infinity;

  /**
   * @param {import("../routes/requests").Requests} requests
   * @param {Map<Request, number>} sleeping
   */
  *census(requests, sleeping) {
    /** @type {Map<string, Map<keyof WAITS, {count: number, since: number, followed: boolean, due?: number}>>} */
    const routes = new Map();
    const at = now();
    yield* requests.walk((request) => {
      // One that is queued behind another on its connection waits for that one.
      if (!request.response.socket) return;
      const state = stateOf(request, sleeping.has(request));
      if (state !== "unanswered") request.movedAt = at;
      else if (!request.incoming.complete) noteUpload(request, at);
      const since = state === "unanswered" ? request.movedAt : request.began;
      const route = request.route();
      const states = routes.get(route) ?? new Map();
      routes.set(route, states);
      const group = states.get(state) ?? { count: 0, since: Infinity };
      states.set(state, group);
      group.count++;
      if (since < group.since) Object.assign(group, { since, followed: request.followed, due: sleeping.get(request) });
    });
    const waited = new Map([...routes].map(([route, states]) => [route, at - (states.get("unanswered")?.since ?? at)]));
    this.#trace(requests.spells, waited, at);

    return [...routes].flatMap(([route, states]) =>
      Array.from(states, ([state, { count, since, followed, due }]) => {
        const longest = round(Math.max(at - since, 0));
        return {
          kind: "request",
          ...WAITS[state],
          ...(state === "unanswered" && { unanswered: longest, ...this.awaits.stopOf(route) }),
          ...(state === "sleeping" && { due }),
          count,
          longest,
          at_least: !followed,
          routes: [[route, count]],
          connected: count,
        };
      }),
    );
  }

  /**
   * @param {import("../routes/spells").Spells} spells
   * @param {Map<string, number>} waited the longest, by route
   * @param {number} at
   */
  #trace(spells, waited, at) {
    const after = this.stuckMs * (spells.limited ? 1 : SUSPECT_AFTER);
    const suspects = new Set([...waited.keys()].filter((route) => Number(waited.get(route)) >= after));
    const settledMs = this.stuckMs * SETTLED_AFTER;
    this.awaits.update(suspects, spells.limited ? Math.min(settledMs, BRIEF_TRACE_SETTLED_MS) : settledMs);
    if (!spells.limited) return this.awaits.hook(suspects.size > 0);
    if (at - this.#briefTraceAt >= BRIEF_TRACE_EVERY_MS && [...suspects].some((route) => !this.awaits.stopOf(route))) {
      this.#briefTraceAt = at;
      spells.followUntil(at + BRIEF_TRACE_MS);
    }
    this.awaits.hook(at - this.#briefTraceAt < BRIEF_TRACE_MS);
  }
}

/**
 * A body that is read slowly, as into a file, is progress.
 * @param {Request} request
 * @param {number} at
 */
function noteUpload(request, at) {
  const { bytesRead } = request.socket;
  if (bytesRead !== request.bytesRead) request.movedAt = at;
  request.bytesRead = bytesRead;
}

module.exports = { InFlight };
