// The open servers, sockets, child processes and watchers, by the line that made them. Node lists none that is unref'd.
"use strict";

const { ChildProcess } = require("node:child_process");
const dgram = require("node:dgram");
const net = require("node:net");
const { MessagePort } = require("node:worker_threads");
const { round } = require("../../transport/protocol");
const { activeHandles } = require("../internals");
const { each } = require("../slices");
const { Groups } = require("./groups");

const CLIENT = "Client connection";
const STANDARD_INPUT = 0;
const LAST_STANDARD_STREAM = 2;

/** @param {any} handle */
function kindOf(handle) {
  if (handle instanceof net.Socket) return kindOfSocket(handle);
  if (handle instanceof net.Server) return "Server";
  if (handle instanceof ChildProcess) return "ChildProcess";
  if (handle instanceof dgram.Socket) return "UDP socket";
  if (handle instanceof MessagePort) return "MessagePort";
  const type = Reflect.getOwnPropertyDescriptor(Object.getPrototypeOf(handle), "constructor")?.value;
  const name = type && Reflect.getOwnPropertyDescriptor(type, "name")?.value;
  return typeof name === "string" && name ? name : "Handle";
}

/** @param {any} socket */
function kindOfSocket(socket) {
  if (socket.server) return CLIENT;
  if (socket.fd === STANDARD_INPUT) return socket._handle?.reading ? "Standard input" : null;
  if (socket.fd <= LAST_STANDARD_STREAM) return null;
  return socket.encrypted ? "TLS socket" : socket._handle?.getsockname ? "TCP socket" : "Pipe";
}

/** @param {any} handle */
const asyncIdOf = (handle) => (handle._handle ?? handle).getAsyncId?.() ?? Infinity;

/** @param {any} handle an open socket keeps the process alive only while it reads, writes or connects */
const keepsAlive = (handle) =>
  !(handle instanceof net.Socket) ||
  handle.connecting ||
  handle.writableLength > 0 ||
  Boolean(/** @type {any} */ (handle)._handle?.reading);

/** Counts the clients that are still connected, other than this process itself. */
class Clients {
  #accepted = 0;
  #ownPorts = new Set();
  /** @type {number[]} */
  #dialledPorts = [];

  /**
   * @param {string} kind
   * @param {any} handle
   */
  add(kind, handle) {
    if (kind === CLIENT) {
      if (!handle.readableEnded) this.#accepted++;
    } else if (kind === "Server") {
      this.#ownPorts.add(addressOf(handle, "getsockname").port);
    } else if (handle instanceof net.Socket) {
      const { address, port } = addressOf(handle, "getpeername");
      if (port && (address === "127.0.0.1" || address === "::1")) this.#dialledPorts.push(port);
    }
  }

  count() {
    return Math.max(this.#accepted - this.#dialledPorts.filter((port) => this.#ownPorts.has(port)).length, 0);
  }
}

/**
 * @param {any} handle
 * @param {string} call
 * @returns {{address?: string, port?: number}}
 */
function addressOf(handle, call) {
  const found = {};
  handle._handle?.[call]?.(found);
  return found;
}

/**
 * @param {import("./origins").Origins} origins
 * @param {import("./ages").Ages} ages
 * @param {(handle: any) => void} visit
 */
function* handleCensus(origins, ages, visit) {
  /** @type {Map<string, Groups>} */
  const kinds = new Map();
  const clients = new Clients();
  const handles = activeHandles();
  yield;
  yield* each(handles, (handle) => {
    const kind = kindOf(handle);
    if (!kind) return;
    visit(handle);
    clients.add(kind, handle);
    if (!kinds.has(kind)) kinds.set(kind, new Groups());
    const id = asyncIdOf(handle);
    const origin = origins.of(handle);
    // One from before the agent came says nothing of where it was made, so it is like no other.
    const group = /** @type {Groups} */ (kinds.get(kind)).of(
      kind === CLIENT || ages.isFromBefore(id) ? "" : kind,
      origin,
    );
    group.add(handle, id);
    group.keepsAlive ||= keepsAlive(handle);
    if (origin?.route) group.addRoute(origin.route);
  });
  const connections = clients.count();
  const groups = [];
  for (const [on, ofKind] of kinds) {
    for (const group of yield* ofKind.merged())
      groups.push({
        kind: "handle",
        on,
        category: "stream",
        count: group.count,
        longest: round(ages.of(group.oldest, group.oldestRank)),
        at_least: ages.isFromBefore(group.oldestRank),
        made: group.origin?.made ?? [],
        routes: [...group.routes],
        // As in a proxy, each client may have one.
        connected: on === "Server" ? 0 : Math.min(group.count, connections),
        keeps_alive: group.keepsAlive,
      });
  }
  return { groups, connections };
}

module.exports = { handleCensus };
