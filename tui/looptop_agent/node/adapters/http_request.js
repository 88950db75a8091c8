// One request to a node:http server: its name and its outcome.
"use strict";

const { isExpressApp, isMounted, templateOf } = require("../frameworks");
const { Request } = require("../probes/routes/request");
const { now } = require("../transport/protocol");

const MAX_PATH = 2048;
const NOT_FOUND = 404;
const FIRST_SERVER_ERROR = 500;
const NO_ROUTE = "(no route)";
const POLL_QUERY = ["transport=polling", "EIO=", "sid="]; // Socket.IO's. Its handshake has no sid, and is not held.
// Reading what a response writes would take a wrapper. So a few bytes after a long silence are taken for a keep-alive.
const PING = { mostBytes: 24, leastGapMs: 5000 };
const CONTINUE = "HTTP/1.1 100 Continue\r\n\r\n";
const PATTERN_MARKS = ["{", "(", "?", "\\", "..."]; // of a template whose segments may be more or fewer than a path's
const PARAMETER_MARKS = [":", "*", "["];
const METHODS = new Set(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY"]);

class HttpRequest extends Request {
  /** @type {import("../frameworks/graphql_operations").Operation | undefined} */
  operation;
  #adapter;
  #incoming;
  #response;
  #socket;
  /** @type {string} the URL as it came, since routers cut their prefixes off `incoming.url` */
  #url;
  /** @type {string} */
  #method;
  /** @type {import("../frameworks").Sighting | undefined} */
  #sighting;
  #bytesRead = -1;
  #bytesSentBefore = 0;
  #hasSentContent = false;
  /** @type {{bytes: number, at: number} | undefined} what its pings come to, and when the last was seen */
  #pinged;

  /**
   * @param {import("./http").HttpAdapter} adapter
   * @param {any} incoming
   * @param {any} response
   * @param {any} socket
   * @param {string} [url]
   */
  constructor(adapter, incoming, response, socket, url = incoming.url) {
    super();
    this.#adapter = adapter;
    this.#incoming = incoming;
    this.#response = response;
    this.#socket = socket;
    this.#url = url;
    this.#method = incoming.method;
  }

  get incoming() {
    return this.#incoming;
  }

  get response() {
    return this.#response;
  }

  get server() {
    return this.#socket.server ?? this.#socket;
  }

  get method() {
    return this.#method;
  }

  get status() {
    return this.#response.statusCode;
  }

  /** What a router's wrapper saw of this request. */
  get sighting() {
    return this.#sighting;
  }

  set sighting(sighting) {
    this.#sighting = sighting;
  }

  path() {
    const query = this.#url.indexOf("?");
    return this.#url.slice(0, query < 0 ? MAX_PATH : Math.min(query, MAX_PATH));
  }

  /** @param {string} text */
  urlHas(text) {
    return this.#url.includes(text);
  }

  name() {
    if (this.operation) return this.operation.route;
    const template = this.#incoming && templateOf(this);
    if (template !== undefined) this.#adapter.serversWithRouter.add(this.server);
    if (typeof template === "string") return this.#named(template);
    // A request that matched no route may still be served by mounted middleware, and is then named by own words.
    if (template === null && (this.status === NOT_FOUND || !isMounted(this))) return this.#named(NO_ROUTE);
    const { names, ownWords } = this.#adapter.requests;
    const words = ownWords.template(this.path());
    // One that was found in flight had passed its router unseen, and would otherwise have a route of its own.
    if (words && this.adopted && this.#socket && this.#adapter.serversWithRouter.has(this.server)) {
      return this.#named(names.templateLike(this.#method, words));
    }
    const name = words && this.#named(words);
    if (name && this.endedAt !== null) this.#adapter.plainNames.add(name);
    return name;
  }

  /** Undefined while a router may yet name it. A stall would otherwise get a route that no request is counted under. */
  certainName() {
    const name = this.name();
    if (!name || name.endsWith(NO_ROUTE)) return undefined;
    if (this.operation || this.#adapter.plainNames.has(name) || typeof templateOf(this) === "string") return name;
    return isExpressApp(this.server._events.request) || this.#adapter.serversWithRouter.has(this.server)
      ? undefined
      : name;
  }

  /** @param {string} route only its segments that are not parameters are compared with the path */
  mayBe(route) {
    if (route.startsWith("GRAPHQL")) return this.#method === "POST" || this.urlHas("query=");
    if (!route.startsWith(this.#method)) return false;
    const [wanted, given] = [route.split("/"), this.path().split("/")];
    for (let at = 1; at < wanted.length; at++) {
      if (at === wanted.length - 1 && wanted[at].includes("*")) return true;
      if (PATTERN_MARKS.some((mark) => wanted[at].includes(mark))) return true;
      if (wanted[at] !== (given[at] ?? "") && !PARAMETER_MARKS.some((mark) => wanted[at].includes(mark))) return false;
    }
    return wanted.length > 1 && !given[wanted.length];
  }

  client() {
    return this.#socket;
  }

  /** @returns {import("../probes/routes/request").Stage} */
  stage() {
    if (!this.#response.socket) return "queued";
    if (this.#response._header && !this.#owesContent()) return "answering";
    if (this.#method === "GET" && POLL_QUERY.every((part) => this.#url.includes(part))) return "polling";
    return !this.#incoming.complete && this.#incoming.readableLength === 0 ? "receiving" : "working";
  }

  hasReceivedMore() {
    if (this.#incoming.complete) return false;
    const before = this.#bytesRead;
    this.#bytesRead = this.#socket.bytesRead;
    return this.#bytesRead !== before;
  }

  /** A handler may write its answer after the client has left, so only the socket's count shows that one began. */
  markAnswerStart() {
    this.#bytesSentBefore = this.adopted && this.#response._header ? -1 : this.#socket._bytesDispatched;
  }

  outcomeOfAnswer() {
    return this.status >= FIRST_SERVER_ERROR || this.operation?.hasFailed ? "failed" : "ok";
  }

  outcomeIfAnswered() {
    return this.#response.writableEnded && !this.outcomeIfGone() ? this.outcomeOfAnswer() : undefined;
  }

  /** This is polled, since Node publishes nothing when a client leaves, and one more listener could bring a warning. */
  outcomeIfGone() {
    if (!this.#response.destroyed && !this.#socket.destroyed) return undefined;
    // Node itself destroys, with an error, a pipelined response that was still waiting for the socket.
    if ((this.#response.errored && this.#response.socket) || this.#wasCutOff()) return "failed";
    return this.#hasSentHeaders() && !this.#owesContent() ? this.outcomeOfAnswer() : "abandoned";
  }

  /** @param {boolean} isNamed */
  release(isNamed) {
    this.#adapter.forget(this);
    this.dropObjects(isNamed);
  }

  /** @param {boolean} isNamed */
  dropObjects(isNamed) {
    if (isNamed) this.#url = "";
    this.#incoming = this.#response = this.#socket = this.#sighting = undefined;
  }

  /**
   * Whether the app broke the connection before it had answered in full, as Express does when a handler throws after
   * its first write. A client that leaves ends the socket or gives it an error, and a server that closes may cut off all.
   */
  #wasCutOff() {
    const { destroyed, errored, writableEnded, _readableState: incoming } = this.#socket;
    const isByApp = destroyed && !errored && !writableEnded && incoming?.ended === false;
    return isByApp && !this.#response.writableEnded && this.server.listening === true;
  }

  /**
   * The socket also sends bytes that are not this answer: a 100 Continue, Node's own 400 when an upload breaks off, and
   * the answers to earlier pipelined requests.
   */
  #hasSentHeaders() {
    const { _header: headers, socket } = this.#response;
    return Boolean(headers && socket) && this.#socket._bytesDispatched - this.#bytesSentBefore >= headers.length;
  }

  /** The answer to a call begins only with its content. */
  #owesContent() {
    const { _header: headers, _sent100: hasContinued } = this.#response;
    if (this.#hasSentContent || this.#bytesSentBefore < 0 || !headers) return false;
    if (!this.#adapter.calls.has(this.route())) return false;
    const emptyBytes = this.#bytesSentBefore + headers.length + (hasContinued ? CONTINUE.length : 0);
    const added = this.#socket._bytesDispatched - emptyBytes - (this.#pinged?.bytes ?? 0);
    if (added <= 0) return true;
    this.#hasSentContent = added > PING.mostBytes || now() - (this.#pinged?.at ?? this.began) < PING.leastGapMs;
    this.#pinged = { bytes: this.#socket._bytesDispatched - emptyBytes, at: now() };
    return !this.#hasSentContent;
  }

  /** @param {string} template */
  #named(template) {
    return this.#adapter.requests.names.of(METHODS.has(this.#method) ? this.#method : "OTHER", template);
  }
}

module.exports = { HttpRequest };
