// The sockets and streams that hold much, by the line that feeds them. Only a stream that a census has found full gets
// a wrapper, of the method that feeds it, so the others cost nothing between censuses.
"use strict";

const net = require("node:net");
const { now, round } = require("../../transport/protocol");
const { Allowance } = require("../allowance");
const { each } = require("../slices");
const { Groups } = require("./groups");
const { kindOf, peerPort } = require("./handle_kinds");
const { classOf } = require("./names");
const { originOfCaller } = require("./origins");
const { SampledWrappers } = require("./sampled_wrappers");
const { NODE_SIDES, hasFullSide, isFull } = require("./sides");
const { StreamList } = require("./stream_list");
const { WebStreams } = require("./web_streams");

const MAX_WRAPPED = 32;
const STACKS_PER_SECOND = 20;
const BURST = 100;
// A stack is taken each time that a stream has grown by this share, so each line is sampled by how much it adds.
const STACK_EVERY = 0.1;
const OVERTAKES_AT = 2; // another line must have added this many times as much, so that two equal ones do not alternate

/** One side of one stream, for as long as it is full. */
class Backlog {
  since = now();
  /** @type {import("./origins").Origin | undefined} */
  feeder;
  /** @type {SampledWrappers | undefined} */
  #wrapper;
  /** @type {object | undefined} the HTTP message that the socket served when it was wrapped */
  #message;
  /** @type {Map<string, number>} by site */
  #added = new Map();
  #sampledSize;

  /**
   * @param {any} stream
   * @param {import("./sides").Side} side
   */
  constructor(stream, side) {
    this.side = side;
    this.#sampledSize = side.length(side.state(stream));
    this.firstSize = this.sizeOf(stream);
  }

  /** @param {any} stream */
  sizeOf(stream) {
    const state = this.side.state(stream);
    // A socket hands all that it has to libuv in one write, and counts all of it until its last byte has gone.
    const unsent = state.writelen > 0 && stream instanceof net.Socket && Reflect.get(stream, "_handle")?.writeQueueSize;
    return unsent ? state.length - state.writelen + unsent : this.side.length(state);
  }

  /**
   * @param {any} stream
   * @param {Allowance} stacks
   */
  wrap(stream, stacks) {
    const { side } = this;
    // From Node 26, an HTTP message passes a write on to its socket only in the next tick, where the line is lost.
    const message = side.method === "write" ? stream._httpMessage : undefined;
    if (this.#wrapper && message === this.#message) return;
    this.unwrap();
    this.#message = message;
    const feeders = message ? [stream, message] : [stream];
    this.#wrapper = new SampledWrappers(
      feeders.map((feeder) => [feeder, side.method]),
      (feeder) => {
        const size = feeder === message ? message.writableLength : side.length(side.state(stream));
        if ((!this.feeder || size >= this.#sampledSize * (1 + STACK_EVERY)) && stacks.take()) this.#sample(size);
      },
    );
    this.#wrapper.install(Infinity);
  }

  unwrap() {
    this.#wrapper?.remove();
    this.#wrapper = this.#message = undefined;
  }

  /** @param {number} size */
  #sample(size) {
    const origin = originOfCaller();
    if (!origin.site) return;
    const added = (this.#added.get(origin.site) ?? 0) + (this.feeder ? size - this.#sampledSize : 0);
    this.#added.set(origin.site, added);
    this.#sampledSize = size;
    const leader = this.feeder?.site ?? origin.site;
    if (leader === origin.site || added > OVERTAKES_AT * Number(this.#added.get(leader))) this.feeder = origin;
  }
}

/** @typedef {{stream: any, backlog: Backlog, kind: "queue" | "buffer", size: number, growth: number}} Found */

class Backlogs {
  streams = new StreamList();
  #webStreams = new WebStreams();
  /** @type {WeakMap<object, Backlog>} by the state of a stream's side */
  #backlogs = new WeakMap();
  /** @type {WeakRef<Backlog>[]} weakly, since a wrapper refers to its stream */
  #wrapped = [];
  /** @type {Set<any>} the full ones that this census has met */
  #met = new Set();
  #stacks = new Allowance(STACKS_PER_SECOND, BURST);

  /** @param {any} handle */
  meet(handle) {
    const socket = handle instanceof net.Socket && this.streams.outermost(handle);
    if (socket && hasFullSide(socket)) this.#met.add(socket);
  }

  /** @param {number} elapsedMs */
  refill(elapsedMs) {
    this.#stacks.refill(elapsedMs);
  }

  stop() {
    this.streams.stop();
    this.#webStreams.stop();
    this.#wrapOnly([]);
  }

  /** @param {(socket: object) => string | undefined} routeOf that of the request which a connection serves */
  *census(routeOf) {
    const streams = this.#met;
    this.#met = new Set();
    yield* each(this.streams.take(), (stream) => hasFullSide(stream) && streams.add(stream));
    const sides = this.#webStreams.take();
    for (const stream of streams) for (const side of NODE_SIDES) sides.push([stream, side]);
    const earlier = this.#backlogs;
    this.#backlogs = new WeakMap();
    /** @type {Found[]} */
    const found = [];
    yield* each(sides, ([stream, side]) => {
      if (!isFull(side, stream)) return;
      const state = side.state(stream);
      const backlog = earlier.get(state) ?? new Backlog(stream, side);
      this.#backlogs.set(state, backlog);
      const size = backlog.sizeOf(stream);
      found.push({
        stream,
        backlog,
        kind: side.countsItems(state) ? "queue" : "buffer",
        size,
        growth: size / backlog.firstSize,
      });
    });
    this.#wrapOnly(found.sort((one, other) => other.growth - one.growth).slice(0, MAX_WRAPPED));
    return yield* describe(found, routeOf);
  }

  /** @param {Found[]} chosen */
  #wrapOnly(chosen) {
    for (const earlier of this.#wrapped.map((reference) => reference.deref())) {
      if (!chosen.some(({ backlog }) => backlog === earlier)) earlier?.unwrap();
    }
    for (const { stream, backlog } of chosen) backlog.wrap(stream, this.#stacks);
    this.#wrapped = chosen.map(({ backlog }) => new WeakRef(backlog));
  }
}

/**
 * @param {Found[]} found
 * @param {(socket: object) => string | undefined} routeOf
 */
function* describe(found, routeOf) {
  /** @type {Record<string, Map<string, Groups>>} */
  const kinds = { queue: new Map(), buffer: new Map() };
  yield* each(found, (one) => {
    const { stream, backlog, kind, size, growth } = one;
    const byName = kinds[kind];
    const on =
      stream instanceof net.Socket ? (kindOf(stream) ?? "Standard output") : (backlog.side.name ?? classOf(stream));
    const groups = byName.get(on) ?? new Groups();
    byName.set(on, groups);
    // A stream with no known line joins the others of its kind only if it is growing. A large download is not.
    const group = groups.of(growth > 1 ? on : "", backlog.feeder);
    group.add(one, -size);
    for (const route of new Set([backlog.feeder?.route, routeOf(stream)])) if (route) group.addRoute(route);
  });
  const described = [];
  for (const [kind, byName] of Object.entries(kinds)) {
    for (const [on, groups] of byName) {
      for (const { count, origin, routes, oldest: fullest } of yield* groups.merged()) {
        const { stream, backlog, size } = /** @type {Found} */ (fullest);
        const facts = { count, size, longest: round(now() - backlog.since), port: peerPort(stream) };
        described.push({ kind, on, category: "stream", ...facts, stack: origin?.made ?? [], routes: [...routes] });
      }
    }
  }
  return described;
}

module.exports = { Backlogs };
