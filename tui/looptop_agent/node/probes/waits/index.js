// Takes a census of what waits on this thread: requests, timers and handles.
"use strict";

const { now, round } = require("../../transport/protocol");
const { mayUseHooks } = require("../async_hooks_safety");
const { Requests } = require("../routes/requests");
const { Slices } = require("../slices");
const { AgentQueues } = require("./agents");
const { Ages } = require("./ages");
const { handleCensus } = require("./handles");
const { InFlight } = require("./in_flight");
const { Origins } = require("./origins");
const { Timers } = require("./timers");

const PERIOD_MS = 950; // a loop that dozes beats once a second
const DOZING_PERIOD_MS = 4900; // a census is most of what a dozing loop's thread does
const MAX_GROUPS = 48; // with their stacks they must fit in the mailbox

/** @param {{count: number, longest: number, unanswered?: number, unchanged?: number}} group */
const weight = (group) => (group.unanswered ?? group.unchanged ?? 0) + group.count * Math.log1p(group.longest);

class WaitsProbe {
  #mailbox;
  #budget;
  #slices = new Slices("waits");
  #origins = new Origins();
  #ages = new Ages();
  #timers = new Timers(this.#origins, this.#ages);
  #agents = new AgentQueues(this.#origins);
  #inFlight;
  #began = 0;
  #beatAt = Infinity;
  #previousMs = 0;
  #firstEnded = Infinity;

  /**
   * @param {import("../../transport/mailbox").Mailbox} mailbox
   * @param {import("../budget").Budget} budget
   */
  constructor(mailbox, budget) {
    this.#budget = budget;
    this.#inFlight = new InFlight(budget);
    this.#mailbox = mailbox;
  }

  /** @param {import("../../transport/detail").Detail} detail */
  configure({ level, stuckMs }) {
    this.#inFlight.awaits.allowed = mayUseHooks(level);
    this.#inFlight.stuckMs = stuckMs;
  }

  /**
   * @param {number} since
   * @param {number} at
   */
  onBeat(since, at) {
    const hasDozed = since - this.#beatAt >= PERIOD_MS;
    this.#beatAt = at;
    if (hasDozed && at < this.#began + DOZING_PERIOD_MS && !Requests.active?.open.length) return;
    // The first beat may come in an interrupt, with the app's code half done.
    if (since === at || at < this.#began + PERIOD_MS || this.#slices.running) return;
    if (!this.#budget.allows("waits")) return;
    this.#origins.refill(at - this.#began);
    this.#inFlight.awaits.refill(at - this.#began);
    this.#began = at;
    this.#slices.start(this.#census());
  }

  stop() {
    this.#slices.cancel();
    this.#inFlight.awaits.hook(false);
    this.#origins.stop();
  }

  *#census() {
    const first = this.#firstEnded === Infinity;
    this.#origins.watchAgents();
    this.#ages.mark();
    const requests = Requests.active;
    if (requests) yield* requests.adoptMissing();
    const handles = yield* handleCensus(this.#origins, this.#ages, (handle) => this.#agents.meet(handle));
    const groups = [
      ...(yield* this.#agents.census(this.#firstEnded)),
      ...handles.groups,
      ...(yield* this.#timers.census(requests, handles.connections)),
      ...(requests ? yield* this.#inFlight.census(requests, this.#timers.sleeping) : []),
    ].sort((one, other) => weight(other) - weight(one));
    yield;
    const omitted = groups.splice(MAX_GROUPS).reduce((sum, { count }) => sum + count, 0);
    this.#mailbox.post({ type: "waits", at: round(now()), groups, omitted });
    if (first) this.#firstEnded = now();
    this.#charge(this.#slices.spentMs);
  }

  /** @param {number} latestMs it may include a collection, or a wait for the CPU, so the lower of two is taken */
  #charge(latestMs) {
    this.#budget.spend("waits", Math.min(latestMs, this.#previousMs));
    this.#previousMs = latestMs;
  }
}

/** @type {import("../detail").Create} */
exports.create = (mailbox, budget) => new WaitsProbe(mailbox, budget);
