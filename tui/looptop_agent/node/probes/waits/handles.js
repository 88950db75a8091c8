// The open servers, sockets, child processes, Workers and watchers, by the line that made them, and the file operations
// and name lookups that take long. Node lists no handle that is unref'd.
"use strict";

const net = require("node:net");
const { round } = require("../../transport/protocol");
const { activeHandles } = require("../internals");
const { each } = require("../slices");
const { isOwn } = require("./frames");
const { Group, Groups } = require("./groups");
const { CLIENT, addressOf, asyncIdOf, keepsAlive, kindOf } = require("./handle_kinds");
const { classOf } = require("./names");

const MAX_PORTS = 16; // sockets to further ports are not told apart
const LONG_OPERATION_MS = 500;
/** @type {Record<string, string>} by the class of libuv's request. The others belong to a socket, which is listed. */
const OPERATIONS = {
  FSReqCallback: "File operation",
  FSReqPromise: "File operation",
  GetAddrInfoReqWrap: "Name lookup",
  GetNameInfoReqWrap: "Name lookup",
};

/** Counts the clients that are still connected, other than this process itself. */
class Connections {
  #accepted = 0;
  #ownPorts = new Set();
  /** @type {number[]} */
  #dialledPorts = [];

  /**
   * @param {string} kind
   * @param {any} handle
   * @param {{address?: string, port?: number}} peer
   */
  add(kind, handle, { address, port }) {
    if (kind === CLIENT) {
      if (!handle.readableEnded) this.#accepted++;
    } else if (kind === "Server") {
      this.#ownPorts.add(addressOf(handle, "getsockname").port);
    } else if (port && (address === "127.0.0.1" || address === "::1")) {
      this.#dialledPorts.push(port);
    }
  }

  count() {
    return Math.max(this.#accepted - this.#dialledPorts.filter((port) => this.#ownPorts.has(port)).length, 0);
  }
}

class Handles {
  #origins;
  #ages;
  #clients;

  /**
   * @param {import("./origins").Origins} origins
   * @param {import("./ages").Ages} ages
   * @param {import("./clients").Clients} clients
   */
  constructor(origins, ages, clients) {
    this.#origins = origins;
    this.#ages = ages;
    this.#clients = clients;
  }

  /** @param {(handle: any, kind: string | null) => boolean} visit returns true for one that is told of elsewhere */
  *census(visit) {
    const connections = new Connections();
    /** @type {{handle: any, kind: string, port: number | undefined}[]} */
    const listed = [];
    /** @type {object[]} */
    const withoutLine = [];
    const handles = [...activeHandles(), ...this.#origins.workers.referenced()];
    yield;
    yield* each(handles, (handle) => {
      const kind = kindOf(handle);
      const isToldElsewhere = visit(handle, kind);
      if (!kind) return;
      const isOutgoing = kind !== CLIENT && handle instanceof net.Socket;
      const peer = isOutgoing ? addressOf(handle, "getpeername") : {};
      connections.add(kind, handle, peer);
      if (!isToldElsewhere) listed.push({ handle, kind, port: peer.port });
      if (peer.port && !this.#origins.of(handle)?.made.some(isOwn)) withoutLine.push(handle);
    });
    yield* this.#clients.adopt(withoutLine, this.#origins);

    const clients = connections.count();
    const groups = this.#operations();
    for (const [on, ofKind] of yield* this.#byKind(listed)) {
      for (const group of yield* ofKind.merged()) {
        // A proxy keeps one such handle for each connected client, and those are not a leak.
        const connected = on === "Server" ? 0 : Math.min(group.count, clients);
        groups.push({ ...describeHandles(on, group, this.#ages), connected });
      }
    }
    return { groups, connections: clients };
  }

  /** @param {{handle: any, kind: string, port: number | undefined}[]} listed */
  *#byKind(listed) {
    /** @type {Map<string, Groups>} */
    const kinds = new Map();
    const ports = new Set();
    yield* each(listed, ({ handle, kind, port }) => {
      const groups = kinds.get(kind) ?? new Groups();
      kinds.set(kind, groups);
      if (ports.size < MAX_PORTS) ports.add(port);
      const id = asyncIdOf(handle);
      const origin = this.#origins.ofHandle(handle);
      // A handle from before the attach may come from any line, so it is never grouped with later ones.
      const alike = `${this.#ages.isFromBefore(id)} ${ports.has(port) && port}`;
      const group = groups.of(kind === CLIENT ? "" : alike, origin);
      group.add(handle, id);
      group.addPort(port);
      group.keepsAlive ||= keepsAlive(handle);
      if (origin?.route) group.addRoute(origin.route);
    });
    return kinds;
  }

  /** @returns {any[]} */
  #operations() {
    /** @type {Map<string, Group>} */
    const groups = new Map();
    for (const request of Reflect.get(process, "_getActiveRequests")()) {
      const on = OPERATIONS[classOf(request)];
      if (!on || this.#ages.of(request, asyncIdOf(request)) < LONG_OPERATION_MS) continue;
      const group = groups.get(on) ?? Object.assign(new Group(), { keepsAlive: true });
      groups.set(on, group);
      group.add(request, asyncIdOf(request));
    }
    return Array.from(groups, ([on, group]) => describeHandles(on, group, this.#ages));
  }
}

/**
 * @param {string} on
 * @param {Group} group its ranks are async ids
 * @param {import("./ages").Ages} ages
 */
function describeHandles(on, group, ages) {
  return {
    kind: "handle",
    on,
    category: "stream",
    count: group.count,
    longest: round(ages.of(group.oldest, group.oldestRank)),
    at_least: ages.isFromBefore(group.oldestRank),
    made: group.origin?.made ?? [],
    routes: [...group.routes],
    port: group.port ?? undefined,
    keeps_alive: group.keepsAlive,
  };
}

module.exports = { Handles, describeHandles };
