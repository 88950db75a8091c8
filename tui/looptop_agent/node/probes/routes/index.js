// Reports requests by route, and tells the sampler which route is running.
"use strict";

const { startAdapters } = require("../../adapters");
const { failed, quietly } = require("../../failures");
const { Figure } = require("../../transport/mailbox");
const { now, round } = require("../../transport/protocol");
const { currentRoute } = require("../current_route");
const { Slices } = require("../slices");
const { Delays } = require("./delays");
const { Requests } = require("./requests");
const { Tally } = require("./tally");
const { Timing } = require("./time");

/** @typedef {import("./request").Request} Request */

const REPORT_MS = 950; // a loop that dozes beats once a second
// A server that falls quiet reports early, so that nothing is lost if it is then killed.
const QUIET_MS = 100;
const SHORTEST_REPORT_MS = 250;

class RoutesProbe {
  #mailbox;
  #delays;
  #requests;
  #tally = new Tally();
  #timing;
  #slices = new Slices("routes");
  #countsAll = false;
  #since = now();
  #begunAt = 0;
  #lastEnd = 0;
  #firstEnd = 0;
  #hasToldFirstEnd = false;

  /**
   * @param {import("../../transport/mailbox").Mailbox} mailbox
   * @param {import("../budget").Budget} budget
   */
  constructor(mailbox, budget) {
    this.#mailbox = mailbox;
    this.#delays = new Delays(mailbox);
    this.#timing = new Timing(budget, this.#tally);
    this.#requests = new Requests(budget, this);
    startAdapters(this.#requests);
    this.#requests.libraries.look();
    currentRoute.find = (inStall) => {
      try {
        return this.#findRunning(inStall);
      } catch (error) {
        failed.routes = error;
      }
    };
  }

  /** @param {import("../../transport/detail").Detail} detail */
  configure(detail) {
    this.#countsAll = detail.level === "full";
    this.#requests.following.configure(detail.level);
    this.#timing.configure(detail);
  }

  get needsNextBeat() {
    return this.#delays.isCatchingUp || this.#requests.following.needsNextBeat || this.#timing.needsNextBeat;
  }

  get hasUnsent() {
    return !this.#tally.isEmpty || this.#delays.isCatchingUp || this.#requests.hasSomeGone();
  }

  /**
   * @param {number} since
   * @param {number} at
   * @param {boolean} stalled
   */
  onBeat(since, at, stalled) {
    const requests = this.#requests;
    if (stalled) {
      requests.following.onStall();
      Array.from(requests.adoptMissing());
    }
    if (requests.anySeen) this.#delays.onBeat(since, at, stalled ? requests.open : null);
    requests.onBeat(at);
    if (!requests.anySeen) return;
    quietly(() => this.#time(since, at), "time");
    if (this.#slices.running) return;
    const isQuiet = at - this.#lastEnd >= QUIET_MS && !this.#tally.isEmpty;
    // The first request to end is reported at once, since readers use it to tell start-up stalls from later ones.
    const endsStartUp = this.#firstEnd > this.#begunAt;
    if (!endsStartUp && at - this.#begunAt < (isQuiet ? SHORTEST_REPORT_MS : REPORT_MS)) return;
    this.#begunAt = at;
    this.#slices.start(this.#report());
  }

  flush(inInterrupt = false) {
    this.#delays.report();
    // Reading the app's code runs regular expressions, which would change its RegExp.$1.
    if (!inInterrupt) this.#requests.ownWords.hurry();
    if (!inInterrupt) quietly(() => this.#timing.flush(), "time");
    this.#slices.cancel();
    Array.from(this.#report());
  }

  stop() {
    currentRoute.find = () => undefined;
    try {
      for (const request of this.#requests.open.slice()) {
        const outcome = request.outcomeIfAnswered();
        if (outcome) this.#requests.end(request, outcome, true);
      }
      if (this.#requests.anySeen) this.flush();
    } finally {
      this.#slices.cancel();
      this.#timing.stop();
      this.#requests.stop();
    }
  }

  // What `Requests` tells its listener.

  needsAll() {
    return this.#countsAll || this.#delays.isCatchingUp;
  }

  /** @param {Request} request */
  onBegin(request) {
    this.#delays.onBegin(request);
    this.#timing.onBegin(request);
  }

  /** @type {import("./requests").Listener["onEnd"]} */
  onEnd(request, outcome, answered) {
    this.#lastEnd = Number(request.endedAt);
    this.#firstEnd ||= this.#lastEnd;
    this.#tally.add(request, outcome, answered);
    if (answered) this.#delays.onAnswered(request);
    if (request.adopted) return;
    this.#timing.onEnd(request, answered);
    this.#mailbox.figures[Figure.REQUESTS] += request.weight;
    // On a Node where none can be followed, all count as followed, so that readers do not scale the profile up.
    if (request.followed || !this.#requests.following.isSafe) this.#mailbox.figures[Figure.FOLLOWED] += request.weight;
  }

  /**
   * @param {number} since
   * @param {number} at
   */
  #time(since, at) {
    const timing = this.#timing;
    timing.onBeat(since, at, this.#requests.following.isRationed);
    this.#mailbox.figures[Figure.RAN_AT] = timing.ranAt;
    if (!timing.whyNot) return;
    this.#mailbox.post({ type: "unavailable", feature: "time", reason: timing.whyNot });
    timing.whyNot = undefined;
  }

  /** @param {boolean} inStall */
  #findRunning(inStall) {
    const direct = this.#requests.direct();
    const request = direct ?? this.#requests.following.current();
    if (inStall) this.#delays.onStallSample(request);
    const route = request?.certainName();
    return route ? { route, direct: Boolean(direct) } : undefined;
  }

  *#report() {
    /** @type {Map<string, number>} */
    const inFlight = new Map();
    yield* this.#requests.adoptMissing();
    yield* this.#requests.walk((request) => {
      const route = request.route();
      inFlight.set(route, (inFlight.get(route) ?? 0) + 1);
    });
    const [since, at] = [this.#since, now()];
    this.#since = at;
    const counts = this.#tally.take(inFlight);
    if (!counts.routes.length) return;
    const isFirst = !this.#hasToldFirstEnd && counts.routes.some(({ requests }) => requests);
    const first = isFirst ? { first_ended: round(at - this.#firstEnd) } : null;
    this.#hasToldFirstEnd ||= isFirst;
    this.#mailbox.post({ type: "routes", since: round(since), at: round(at), ...counts, ...first });
  }
}

/** @type {import("../detail").Create} */
exports.create = (mailbox, budget) => new RoutesProbe(mailbox, budget);
