// Counts requests by route, and tells the samplers which route is running.
"use strict";

const { Cell } = require("../../transport/mailbox");
const { now, round } = require("../../transport/protocol");
const { currentRoute } = require("../current_route");
const { Slices } = require("../slices");
const { Delays, LONGEST_CATCH_UP_MS } = require("./delays");
const { Requests, activeHandles } = require("./requests");

const REPORT_MS = 950; // a loop that dozes beats once a second
// Stalls tend to come again. One that fell between two spells earns a longer spell, so that the next has its route.
const NOTABLE_STALL_MS = 100;
const LONG_SPELL_MS = 3000;
const LONG_SPELL_EVERY_MS = 60_000;

/** @param {number} ms */
function twoDigits(ms) {
  if (ms < 1) return round(ms);
  if (ms < 10) return Math.round(ms * 10) / 10;
  const unit = 10 ** (Math.floor(Math.log10(ms)) - 1);
  return Math.round(ms / unit) * unit;
}

class RouteCounts {
  followed = 0;
  adopted = 0;
  inFlight = 0;
  /** @type {Map<number, number>} */
  latencies = new Map();
}

class RoutesProbe {
  #mailbox;
  #delays;
  #requests;
  #slices = new Slices("routes");
  /** @type {Map<string, RouteCounts>} */
  #counts = new Map();
  #since = now();
  #due = 0;
  #longSpellDue = 0;

  /** @param {import("../../transport/mailbox").Mailbox} mailbox */
  constructor(mailbox) {
    this.#mailbox = mailbox;
    this.#delays = new Delays(mailbox);
    this.#requests = new Requests(
      (request) => this.#delays.onStart(request),
      (request, answered) => this.#onEnd(request, answered),
    );
    currentRoute.find = () => {
      try {
        return this.#requests.current()?.certainRoute();
      } catch {
        return undefined; // the interrupt came as Node was changing contexts
      }
    };
  }

  /** @param {import("../../transport/detail").Detail} detail */
  configure(detail) {
    this.#requests.configure(detail);
  }

  /**
   * @param {number} since
   * @param {number} at
   * @param {boolean} stalled
   */
  onBeat(since, at, stalled) {
    const requests = this.#requests;
    if (stalled && requests.spells.limited) this.#followAfterStall(since, at);
    requests.onBeat(at);
    this.#mailbox.cells[Cell.MANY_REQUESTS] = Number(requests.spells.limited);
    if (!requests.anySeen) return;
    const inFlight = stalled ? requests.open.list().filter((request) => !request.abandoned) : null;
    this.#delays.onBeat(since, at, inFlight);
    if (at < this.#due || this.#slices.running) return;
    this.#due = at + REPORT_MS;
    this.#slices.start(this.#report());
  }

  stop() {
    currentRoute.find = () => undefined;
    this.#slices.cancel();
    try {
      this.#delays.report();
      for (const request of this.#requests.open.list()) {
        if (request.response.writableEnded) this.#requests.end(request, true);
      }
      Array.from(this.#report());
    } finally {
      this.#requests.stop();
    }
  }

  /**
   * @param {number} since
   * @param {number} at
   */
  #followAfterStall(since, at) {
    for (const handle of activeHandles()) this.#requests.adopt(handle);
    const long = at - since >= NOTABLE_STALL_MS && at >= this.#longSpellDue;
    if (long) this.#longSpellDue = at + LONG_SPELL_EVERY_MS;
    this.#requests.spells.followUntil(at + (long ? LONG_SPELL_MS : LONGEST_CATCH_UP_MS));
  }

  /** @param {string} route */
  #countsOf(route) {
    let counts = this.#counts.get(route);
    if (!counts) {
      counts = new RouteCounts();
      this.#counts.set(route, counts);
    }
    return counts;
  }

  /**
   * @param {import("./request").Request} request
   * @param {boolean} answered
   */
  #onEnd(request, answered) {
    const counts = this.#countsOf(request.route());
    if (request.followed) counts.followed++;
    else counts.adopted++;
    if (!answered) return;
    this.#delays.onEnd(request);
    if (!request.followed) return;
    const latency = twoDigits(Number(request.endedAt) - request.began);
    counts.latencies.set(latency, (counts.latencies.get(latency) ?? 0) + 1);
  }

  *#report() {
    for (const counts of this.#counts.values()) counts.inFlight = 0;
    yield* this.#requests.walk((request) => this.#countsOf(request.route()).inFlight++);
    const [since, at] = [this.#since, now()];
    this.#since = at;
    const scale = this.#requests.spells.nextSpan(at - since);
    const routes = Array.from(this.#counts, ([route, { followed, adopted, inFlight, latencies }]) => ({
      route,
      // The scale already stands for those that were not followed.
      requests: scale > 1 ? Math.round(followed * scale) : followed + adopted,
      in_flight: inFlight,
      latencies: Array.from(latencies, ([ms, count]) => [ms, Math.round(count * scale)]),
    }));
    this.#counts.clear();
    if (!routes.length) return;
    const estimate = scale > 1 && { estimated: true, followed: Number((1 / scale).toPrecision(2)) };
    this.#mailbox.post({ type: "routes", since: round(since), at: round(at), routes, ...estimate });
  }
}

/** @param {import("../../transport/mailbox").Mailbox} mailbox */
exports.create = (mailbox) => new RoutesProbe(mailbox);
