// The user's line that made a socket's client. Many clients, such as ioredis's, connect in a later tick, whose stack
// has only the library's frames. But a client is an emitter that the user's line made, and it refers to its socket.
"use strict";

const { isProxy } = require("node:util").types;
const { now } = require("../../transport/protocol");
const { Allowance } = require("../allowance");
const { isOwn } = require("./frames");
const { ownValue } = require("./names");
const { originOfCaller } = require("./origins");

const STACKS_PER_CLASS = 20; // a class with more instances is probably a query or a message, not a client
const STACKS_PER_SECOND = 2;
const BURST = 100;
const MAX_CLIENTS = 200;
// The search for sockets, from all clients at once.
const SEARCH_EVERY_MS = 10_000;
const SEARCHES = 2; // for each socket, since a pool refers to a connection only once it has logged in
const MAX_DEPTH = 6; // Knex: client.pool.used[0].resource.connection.stream
const MAX_OBJECTS = 3000;
const MAX_ELEMENTS = 100;

class Clients {
  /** @type {{client: WeakRef<object>, origin: import("./origins").Origin}[]} */
  #clients = [];
  /** @type {WeakMap<object, number>} by prototype */
  #taken = new WeakMap();
  #stacks = new Allowance(STACKS_PER_SECOND, BURST);
  /** @type {WeakMap<object, number>} how often each socket was searched for */
  #searches = new WeakMap();
  #searchDue = 0;

  /** @param {object} emitter from inside its constructor */
  add(emitter) {
    const prototype = Object.getPrototypeOf(emitter);
    const taken = this.#taken.get(prototype) ?? 0;
    if (taken >= STACKS_PER_CLASS || this.#clients.length >= MAX_CLIENTS || !this.#stacks.take()) return;
    const origin = originOfCaller();
    const maker = origin.made.find(([file]) => !file.startsWith("node:"));
    const isClient = maker && !isOwn(maker) && origin.made.some(isOwn);
    this.#taken.set(prototype, isClient ? taken + 1 : STACKS_PER_CLASS);
    if (isClient) this.#clients.push({ client: new WeakRef(emitter), origin });
  }

  /** @param {number} elapsedMs */
  refill(elapsedMs) {
    this.#stacks.refill(elapsedMs);
  }

  /**
   * Gives each socket whose own origin has no line of the user's the origin of the nearest client that refers to it.
   * @param {object[]} sockets
   * @param {import("./origins").Origins} origins
   * @returns {import("../slices").Walk}
   */
  *adopt(sockets, origins) {
    if (!this.#clients.length || now() < this.#searchDue) return;
    const wanted = new Set(sockets.filter((socket) => this.#searches.get(socket) !== SEARCHES));
    if (!wanted.size) return;
    for (const socket of wanted) this.#searches.set(socket, (this.#searches.get(socket) ?? 0) + 1);
    this.#clients = this.#clients.filter(({ client }) => client.deref());
    const reached = new Map(this.#clients.map(({ client, origin }) => [client.deref(), { origin, depth: 0 }]));
    // A Map visits what is added during the loop, so this goes breadth first.
    for (const [object, { origin, depth }] of reached) {
      if (object && wanted.delete(object)) origins.set(object, origin);
      if (!wanted.size) return;
      if (depth === MAX_DEPTH || reached.size >= MAX_OBJECTS) continue;
      for (const part of partsOf(object)) if (!reached.has(part)) reached.set(part, { origin, depth: depth + 1 });
      yield;
    }
    this.#searchDue = now() + SEARCH_EVERY_MS;
  }
}

/**
 * The arrays and instances that it refers to. A plain object may be a table with a million keys, so it is left out.
 * @param {any} object
 * @returns {object[]}
 */
function partsOf(object) {
  if (!object) return [];
  const keys = Array.isArray(object)
    ? Array.from({ length: Math.min(object.length, MAX_ELEMENTS) }, (_, index) => index)
    : Reflect.ownKeys(object);
  return keys
    .map((key) => ownValue(object, key))
    .filter((part) => {
      if (typeof part !== "object" || !part || isProxy(part) || ArrayBuffer.isView(part)) return false;
      const prototype = Object.getPrototypeOf(part);
      return prototype !== null && !isProxy(prototype) && Object.getPrototypeOf(prototype) !== null;
    });
}

module.exports = { Clients };
