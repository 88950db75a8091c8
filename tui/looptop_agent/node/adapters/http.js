// Requests to node:http and https servers. The routers in frameworks/ name them.
"use strict";

const { channel } = require("node:diagnostics_channel");
const { failed } = require("../failures");
const { Routers } = require("../frameworks");
const { activeHandles, symbolOf } = require("../probes/internals");
const { OTHER } = require("../probes/routes/names");
const { each } = require("../probes/slices");
const { HttpRequest } = require("./http_request");

const STARTS = channel("http.server.request.start");
const FINISHES = channel("http.server.response.finish");
const SUCCESS = 200;

class HttpAdapter {
  requests;
  /** @type {Set<string>} the names under which requests have ended, without a router's help */
  plainNames = new Set();
  /**
   * The routes that have given a whole answer, but for those of GET and HEAD. Any other may be a subscription, which
   * rightly sends its headers and then nothing.
   * @type {Set<string>}
   */
  calls = new Set();
  /** @type {WeakSet<object>} */
  serversWithRouter = new WeakSet();
  /** @type {HttpRequest | undefined} most are answered before the next comes, and so never enter #bySocket */
  #newest;
  /** @type {WeakMap<object, HttpRequest[]>} the other open requests of each socket */
  #bySocket = new WeakMap();
  #routers;
  #servers = new WeakSet();

  /** @param {import("../probes/routes/requests").Requests} requests */
  constructor(requests) {
    this.requests = requests;
    this.#routers = new Routers(requests, (request) => request instanceof HttpRequest);
    STARTS.subscribe(this.#onStart);
    FINISHES.subscribe(this.#onFinish);
  }

  *adopt() {
    const tlsServers = new Set();
    yield* each(activeHandles(), (socket) => {
      if (socket.server?._sharedCreds) tlsServers.add(socket.server);
      else if (socket.server) this.#adoptFrom(socket);
    });
    // Node lists only the plain socket under a TLS one. The server's own list of parsers leads to the TLS sockets.
    for (const server of tlsServers) {
      const parsers = server[symbolOf(server, "http.server.connections")]?.all() ?? [];
      yield* each(parsers, (/** @type {any} */ { socket }) => this.#adoptFrom(socket));
    }
  }

  /** @param {HttpRequest} request one that has ended */
  forget(request) {
    if (request === this.#newest) {
      this.#newest = undefined;
      return;
    }
    const neighbours = this.#bySocket.get(request.client()) ?? [];
    if (neighbours[0] === request) neighbours.shift();
    else neighbours.splice(neighbours.indexOf(request), 1);
  }

  /**
   * Looks for the app's router at a server's first request, when it is sure to be loaded.
   * @param {any} server
   */
  meet(server) {
    if (this.#servers.has(server)) return;
    this.#servers.add(server);
    if (!this.#routers.observeLoaded(server)) this.requests.ownWords.collect();
  }

  stop() {
    STARTS.unsubscribe(this.#onStart);
    FINISHES.unsubscribe(this.#onFinish);
    this.#routers.stop();
  }

  #onStart = (/** @type {any} */ { request: incoming, response, socket, server }) => {
    try {
      const request = new HttpRequest(this, incoming, response, socket);
      if (!this.requests.begin(request)) return;
      this.#remember(request);
      this.meet(server);
      const { following } = this.requests;
      // From Node 24, a body's events come in the context of the connection.
      if (request.followed && !following.usesHook && incoming.method !== "GET") {
        incoming.prependListener("end", () => following.enter(request));
      }
    } catch (error) {
      failed.routes = error; // Node would throw a subscriber's error into the app
    }
  };

  #onFinish = (/** @type {any} */ { response, socket }) => {
    try {
      const request = this.requests.open.length ? this.#find(socket, response) : undefined;
      if (!request) return;
      this.requests.end(request, request.outcomeOfAnswer(), true);
      const isCall = request.method !== "GET" && request.method !== "HEAD" && response.statusCode === SUCCESS;
      if (isCall && request.route() !== OTHER) this.calls.add(request.route());
    } catch (error) {
      failed.routes = error;
    }
  };

  /** @param {any} socket none if its connection has closed since it was listed */
  #adoptFrom(socket) {
    // Node lists a destroyed socket until the end of the loop's turn, and its request may have been ended already.
    if (!socket || socket.destroyed) return;
    const response = socket._httpMessage;
    // Fastify gives each WebSocket a response, which is never answered.
    if (!response?.req || response.req.upgrade || this.#find(socket, response)) return;
    const request = new HttpRequest(this, response.req, response, socket, response.req.originalUrl);
    this.requests.adopt(request);
    this.#remember(request);
  }

  /** @param {HttpRequest} request */
  #remember(request) {
    const earlier = this.#newest;
    this.#newest = request;
    request.markAnswerStart();
    if (!earlier) return;
    const neighbours = this.#bySocket.get(earlier.client());
    if (neighbours) neighbours.push(earlier);
    else this.#bySocket.set(earlier.client(), [earlier]);
  }

  /**
   * @param {object} socket
   * @param {object} response
   */
  #find(socket, response) {
    if (this.#newest?.response === response) return this.#newest;
    const neighbours = this.#bySocket.get(socket);
    if (neighbours) for (const request of neighbours) if (request.response === response) return request;
  }
}

module.exports = { HttpAdapter };
