// Anything with a name, a beginning and an outcome. Each adapter extends it for its own kind of request.
"use strict";

const { OTHER } = require("./names");

/** @typedef {"ok" | "failed" | "abandoned"} Outcome */
/**
 * `answering`: its answer has begun. `receiving`: it waits for its own input. `queued`: it waits for an earlier request
 * of the same client. `polling`: its server holds it until there is something to send. `working`: anything else.
 * @typedef {"answering" | "receiving" | "queued" | "polling" | "working"} Stage
 */

// The app can print what its timers and promises carry, so an adapter keeps the app's objects in private fields.
class Request {
  /** When it began, or for an adopted one, when it was first seen. */
  began = 0;
  /** @type {number | null} */
  endedAt = null;
  /** When it was last seen to get further. */
  movedAt = 0;
  /** When a census last saw it wait for a timer of its own. */
  sleptAt = 0;
  /** A census saw it `polling`, so a client that leaves it has not given up. */
  isPoll = false;
  /** @type {Outcome | undefined} once it has ended */
  outcome;
  /** How many requests it is counted as. */
  weight = 0;
  /** It was found in flight. */
  adopted = false;
  /** Its context is carried through awaits, so that the code after them is known to be its own. */
  followed = false;
  wasDelayed = false;
  /** Its index among the open requests, or -1. */
  place = -1;
  /** @type {string | undefined} */
  #finalRoute;

  route() {
    return this.routeIfNamed() ?? OTHER;
  }

  routeIfNamed() {
    return this.#finalRoute ?? this.name();
  }

  /**
   * Timers and pools that it created may keep it for ever, so it drops its references to the app's objects.
   * @param {number} at
   */
  end(at) {
    this.endedAt = at;
    this.#finalRoute = this.name();
    this.release(this.#finalRoute !== undefined);
  }

  // The rest is for adapters to override.

  /** @returns {string | undefined} undefined while the app's own words are being collected */
  name() {
    return undefined;
  }

  /** Its name, unless that may yet change. It is called from interrupts. */
  certainName() {
    return this.name();
  }

  /**
   * Whether it may turn out to have this route. It is asked as it begins, before any router has named it.
   * @param {string} route
   */
  mayBe(route) {
    return this.name() === route;
  }

  /** What its client asked for, where that says more than its route. It never leaves the process. */
  path() {
    return "";
  }

  /** @returns {object} the same for the requests of a client that asks again only after its answer */
  client() {
    return this;
  }

  /** True for a job. A worker whose jobs all hang takes no more, so no later one can be traced to find the line. */
  get holdsSlot() {
    return false;
  }

  /** @returns {number | undefined} the id of an older async resource, whose callbacks bring only its input */
  inputAsyncId() {
    return undefined;
  }

  /** @returns {Stage} */
  stage() {
    return "working";
  }

  /** Whether more of its input has come since the last call. */
  hasReceivedMore() {
    return false;
  }

  /** @returns {Outcome} as far as the answer that has begun shows it */
  outcomeOfAnswer() {
    return "ok";
  }

  /** @returns {Outcome | undefined} the outcome of one that is over, although no event told its adapter */
  outcomeIfGone() {
    return undefined;
  }

  /** @returns {Outcome | undefined} the outcome of one whose whole answer is on its way, as the agent stops */
  outcomeIfAnswered() {
    return undefined;
  }

  /** @param {boolean} _isNamed if not, name() is called again later */
  release(_isNamed) {}
}

module.exports = { Request };
