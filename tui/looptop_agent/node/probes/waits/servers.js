// Which servers listen, and since when the others have not. A connection that outlives its server holds up a shutdown.
"use strict";

const net = require("node:net");
const { now, round } = require("../../transport/protocol");
const { observeCalls } = require("../observe_calls");
const { Wrappers } = require("../wrappers");
const { each } = require("../slices");
const { Declarations } = require("./declarations");
const { Group } = require("./groups");
const { CLIENT, asyncIdOf, keepsAlive } = require("./handle_kinds");
const { describeHandles } = require("./handles");

const MAX_SERVERS = 1000;

/** @param {any} server one that is only handed connections, as by a sticky balancer, has never listened */
const hasClosed = (server) => !server._handle && Boolean(server._connectionKey);

class Servers {
  /** @type {Set<WeakRef<any>>} Node does not list one that is unref'd, or that a cluster's primary accepts for */
  #open = new Set();
  #known = new WeakSet();
  /** @type {WeakMap<object, number>} */
  #closedAt = new WeakMap();
  #beganToListen = false;
  /** @type {any[]} the connections of closed servers that this census has met */
  #outliving = [];
  #wrappers = new Wrappers("waits");
  #declarations = new Declarations();
  #origins;
  #ages;

  /**
   * @param {import("./origins").Origins} origins
   * @param {import("./ages").Ages} ages
   */
  constructor(origins, ages) {
    this.#origins = origins;
    this.#ages = ages;
    observeCalls(this.#wrappers, [net.Server.prototype], "listen", (_, server) => {
      this.#beganToListen = true;
      this.#closedAt.delete(server);
      this.#note(server);
    });
    observeCalls(this.#wrappers, [net.Server.prototype], "close", (_, server) => this.#closeTime(server));
  }

  /**
   * Returns true if the handle is a connection whose server has closed. This class then reports it.
   * @param {any} handle
   * @param {string | null} kind
   */
  meet(handle, kind) {
    const server = kind === CLIENT ? (handle._server ?? handle.server) : kind === "Server" && handle;
    if (!server) return false;
    if (server._handle) this.#note(server);
    if (server === handle || !hasClosed(server)) return false;
    this.#outliving.push(handle);
    return true;
  }

  /**
   * @param {(socket: object) => string | undefined} routeOf that of the request which a connection serves
   * @param {(route: string) => import("./frames").RawFrame[] | undefined} stopOf the await where a route stops
   */
  *census(routeOf, stopOf) {
    /** @type {Map<object, Map<string | undefined, Group>>} by server, then by route */
    const servers = new Map();
    yield* each(this.#outliving.splice(0), (socket) => {
      if (socket.destroyed) return;
      const server = socket._server ?? socket.server;
      const routes = servers.get(server) ?? new Map();
      const route = routeOf(socket);
      const group = routes.get(route) ?? new Group(this.#origins.of(server));
      servers.set(server, routes.set(route, group));
      group.add(socket, asyncIdOf(socket));
      group.keepsAlive ||= keepsAlive(socket);
    });
    const listening = this.#hasListened();
    const groups = [];
    for (const [server, routes] of servers) {
      for (const [route, group] of routes) {
        groups.push({
          ...describeHandles(CLIENT, group, this.#ages),
          stack: route && (stopOf(route) ?? (listening ? undefined : yield* this.#declarations.of(route))),
          routes: route ? [[route, group.count]] : [],
          connected: group.count,
          outlived: "server",
          outlived_by: round(Math.max(now() - this.#closeTime(server), 0)),
        });
      }
    }
    return { groups, listening: groups.length ? listening : undefined };
  }

  stop() {
    this.#wrappers.remove();
  }

  /** Whether any server listens now, or did for a moment since the last call, as in a test suite. */
  #hasListened() {
    let listens = this.#beganToListen;
    this.#beganToListen = false;
    for (const reference of this.#open) {
      const server = reference.deref();
      if (server?._handle) listens = true;
      if (server && !hasClosed(server)) continue;
      this.#open.delete(reference);
      this.#known.delete(server);
    }
    return listens;
  }

  /** @param {object} server */
  #note(server) {
    if (this.#known.has(server) || this.#open.size >= MAX_SERVERS) return;
    this.#known.add(server);
    this.#open.add(new WeakRef(server));
  }

  /** @param {object} server one that closed before an attach counts from when it was first seen */
  #closeTime(server) {
    if (!this.#closedAt.has(server)) this.#closedAt.set(server, now());
    return Number(this.#closedAt.get(server));
  }
}

module.exports = { Servers };
