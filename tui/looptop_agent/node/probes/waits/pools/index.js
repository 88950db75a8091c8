// Connection pools that are full: who waits for a connection, and which line and route took each one.
"use strict";

const { now, round } = require("../../../transport/protocol");
const { Allowance } = require("../../allowance");
const { Requests } = require("../../routes/requests");
const { each } = require("../../slices");
const { Wrappers } = require("../../wrappers");
const { Groups } = require("../groups");
const { originOfCaller } = require("../origins");

/** @typedef {import("../origins").Origin} Origin */
/** @typedef {import("../../routes/request").Request} Request */
/** @typedef {{origin?: Origin, request?: Request, isKept?: boolean}} Caller */
/**
 * A caller's place in a queue, or its hold on a connection. `wasMissed`: it began before the pool was observed.
 * @typedef {Caller & {since: number, wasMissed?: boolean, wasSuspected?: boolean}} Claim
 */
/**
 * @typedef {object} Kind how to read one library's pool
 * @property {string} name
 * @property {(pool: any) => number} size
 * @property {(pool: any) => object[]} waiters
 * @property {(pool: any) => object[]} inUse its connections that are taken
 */

const DIALECTS = ["postgres", "cockroachdb", "redshift", "mysql", "mysql2", "mariadb", "sqlite3", "mssql", "oracledb"];
// Each is loaded only once the app has loaded its library.
const ADAPTERS = [
  { name: "pg", files: ["/node_modules/pg-pool/index.js"], observe: () => require("./pg").observePool },
  { name: "Knex", files: ["/node_modules/tarn/dist/Pool.js"], observe: () => require("./knex").observePool },
  { name: "Knex", files: ["/knex/lib/execution/runner.js"], observe: () => require("./knex").observeRunner },
  { name: "Knex", files: ["/knex/lib/execution/transaction.js"], observe: () => require("./knex").observeTransaction },
  {
    name: "Knex",
    files: ["/knex/lib/client.js", ...DIALECTS.map((name) => `/knex/lib/dialects/${name}/index.js`)],
    observe: () => require("./knex").observeClient,
  },
];

// A stack for each query would cost too much, so past these few the budget pays for them.
const STACKS_PER_SECOND = 10;
const BURST = 100;
const LEFT_FOR_CENSUS = { kept: 0.1, query: 0.5 }; // a stack is paid for only if the account is fuller than this
const LONGEST_CHARGE_MS = 0.5; // a longer time was a collection, or a wait for a core
const SUSPECT_MS = 2000;
const MAX_POOLS = 200;
const MAX_HOLDERS = 4;

class Pools {
  /** @type {Set<Request>} those that stood in a pool's queue at the last census */
  waiting = new Set();
  wrappers = new Wrappers("waits");
  origins;
  #budget;
  /** @type {Set<WeakRef<object>>} */
  #pools = new Set();
  /** @type {WeakMap<object, {kind: Kind, waitingSince: number}>} since when it has been asked, and has given none */
  #states = new WeakMap();
  /** @type {WeakMap<object, Claim>} by waiter, and by connection */
  #claims = new WeakMap();
  #stacks = { kept: new Allowance(STACKS_PER_SECOND, BURST), query: new Allowance(STACKS_PER_SECOND, BURST) };

  /**
   * @param {import("../../budget").Budget} budget
   * @param {import("../origins").Origins} origins
   */
  constructor(budget, origins) {
    this.#budget = budget;
    this.origins = origins;
    for (const library of ADAPTERS) {
      Requests.active?.libraries.whenLoaded(library, (exported) => library.observe()(this, exported));
    }
  }

  /**
   * From inside a wrapper of the method that the app called.
   * @param {"kept" | "query"} use `kept`: the app must give the connection back itself, so this is where leaks are
   * @returns {Caller}
   */
  caller(use) {
    const current = Requests.active?.current();
    // One that is not counted never ends, and would keep the app's objects alive.
    const request = current && current.place >= 0 ? current : undefined;
    const isKept = use === "kept";
    if (this.#stacks[use].take()) return { origin: originOfCaller(), request, isKept };
    if (this.#budget.fullness("waits") <= LEFT_FOR_CENSUS[use]) return { origin: undefined, request, isKept };
    const began = now();
    const origin = originOfCaller();
    this.#budget.spend("waits", Math.min(now() - began, LONGEST_CHARGE_MS));
    return { origin, request, isKept };
  }

  /**
   * @param {Kind} kind
   * @param {object} pool
   * @param {object} waiter what the pool keeps of the call until it has a connection for it
   * @param {Caller} caller
   */
  onAsked(kind, pool, waiter, { origin, request, isKept }) {
    const since = now();
    this.#claims.set(waiter, { origin, request, isKept, since });
    const state = this.#stateOf(kind, pool);
    state.waitingSince ||= since;
  }

  /**
   * @param {Kind} kind
   * @param {object} pool
   * @param {object} waiter
   * @param {object} connection
   * @param {Origin} [otherwise] for a waiter from before the pool was observed
   */
  onGiven(kind, pool, waiter, connection, otherwise) {
    const { origin, request, isKept } = this.#claims.get(waiter) ?? { origin: otherwise };
    const since = now();
    this.#claims.set(connection, { origin, request, isKept, since });
    this.#stateOf(kind, pool).waitingSince = kind.waiters(pool).length ? since : 0;
  }

  /** @param {number} elapsedMs */
  refill(elapsedMs) {
    for (const allowance of Object.values(this.#stacks)) allowance.refill(elapsedMs);
  }

  stop() {
    this.wrappers.remove();
  }

  *census() {
    this.waiting = new Set();
    const groups = [];
    for (const reference of [...this.#pools]) {
      const pool = reference.deref();
      const state = pool && this.#states.get(pool);
      if (!state) {
        this.#pools.delete(reference);
        continue;
      }
      const { kind } = state;
      const held = kind.inUse(pool).map((connection) => this.#claimOf(connection));
      this.#lookCloser(held);
      // If the pool is not full, its waiters are waiting for the database to connect, and no holder is to blame.
      if (held.length < kind.size(pool) || !kind.waiters(pool).length) continue;
      state.waitingSince ||= now();
      const about = { on: `${kind.name} pool`, unchanged: round(now() - state.waitingSince), holders: holdersOf(held) };
      for (const waiters of yield* this.#byLine(kind.waiters(pool).slice())) groups.push({ ...waiters, ...about });
    }
    return groups;
  }

  /** @param {object[]} waiters */
  *#byLine(waiters) {
    const groups = new Groups();
    /** @type {Map<string, number>} by route: since when its oldest request that is still open has waited */
    const unanswered = new Map();
    yield* each(waiters, (waiter) => {
      const claim = this.#claimOf(waiter);
      const route = routeOf(claim);
      const group = groups.of(route ?? "(none)", claim.origin);
      group.add(claim, claim.since);
      if (route) group.addRoute(route);
      if (!route || claim.request?.endedAt !== null) return;
      this.waiting.add(claim.request);
      if (!unanswered.has(route)) unanswered.set(route, claim.since);
    });
    const at = now();
    return (yield* groups.merged()).map(({ count, oldest, origin, routes }) => {
      const open = [...routes.keys()].filter((route) => unanswered.has(route));
      const stood = open.map((route) => round(at - Math.max(Number(unanswered.get(route)), oldest.since)));
      return {
        kind: "request",
        category: "lock",
        count,
        longest: round(at - oldest.since),
        at_least: oldest.wasMissed,
        stack: origin?.made ?? [],
        routes: [...routes],
        unanswered: open.length ? Math.max(...stood) : undefined,
        unanswered_by: open.map((route, index) => [route, stood[index]]),
      };
    });
  }

  /**
   * A connection that stays taken and has no line may be the first of a leak. The budget then pays for more stacks.
   * @param {Claim[]} held
   */
  #lookCloser(held) {
    const at = now();
    for (const claim of held) {
      if (!claim.isKept || claim.origin || claim.wasSuspected || at - claim.since < SUSPECT_MS) continue;
      claim.wasSuspected = true;
      this.#budget.noteTrouble(at);
    }
  }

  /** @param {object} waiterOrConnection one from before the pool was observed counts from when it is first seen */
  #claimOf(waiterOrConnection) {
    /** @type {Claim} */
    const claim = this.#claims.get(waiterOrConnection) ?? { since: now(), wasMissed: true };
    this.#claims.set(waiterOrConnection, claim);
    return claim;
  }

  /**
   * @param {Kind} kind
   * @param {object} pool
   */
  #stateOf(kind, pool) {
    let state = this.#states.get(pool);
    if (!state) {
      state = { kind, waitingSince: 0 };
      this.#states.set(pool, state);
      if (this.#pools.size < MAX_POOLS) this.#pools.add(new WeakRef(pool));
    }
    return state;
  }
}

/** @param {Caller} caller */
const routeOf = ({ origin, request }) => request?.routeIfNamed() ?? origin?.route;

/**
 * By line and route, with those that hold the most first.
 * @param {Claim[]} held
 */
function holdersOf(held) {
  const holders = new Map();
  const known = held.filter(({ origin }) => origin?.site);
  for (const claim of known.sort((one, other) => one.since - other.since)) {
    const route = routeOf(claim);
    // A handler may still be at work after its client has left, and a query gives its connection back by itself.
    const hasEnded = Boolean(claim.isKept && claim.request?.outcome && claim.request.outcome !== "abandoned");
    const key = `${claim.origin?.site} ${route} ${hasEnded}`;
    const first = { stack: claim.origin?.made, route, count: 0, held: round(now() - claim.since) };
    if (!holders.has(key)) holders.set(key, { ...first, request_ended: hasEnded });
    holders.get(key).count++;
  }
  // If most holders have no line, a line that holds just one connection is left out: it may keep it on purpose, as for
  // LISTEN.
  const telling = [...holders.values()].filter(({ count }) => count > 1 || 2 * known.length >= held.length);
  return telling.length ? telling.sort((one, other) => other.count - one.count).slice(0, MAX_HOLDERS) : null;
}

module.exports = { Pools };
