// One request to this thread's HTTP servers, and the name of its route.
"use strict";

const { isMounted, templateOf } = require("../../frameworks");

const MAX_ROUTES = 200;
const MAX_PATH = 2048;
const LONGEST_WORD = 16;
const LONGEST_TEMPLATE = 200;
const NOT_FOUND = 404;
const NO_ROUTE = "(no route)";
const METHODS = new Set(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY"]);

/** @type {Map<string, Map<string, string>>} by template, then by method */
const names = new Map();
let routeCount = 0;
/** @type {Set<string>} the names under which requests have ended */
const finalNames = new Set();
/** @type {WeakSet<object>} */
const serversWithRouter = new WeakSet();

/**
 * @param {string} verb
 * @param {string} template
 */
function routeName(verb, template) {
  const method = METHODS.has(verb) ? verb : "OTHER";
  const known = names.get(template)?.get(method);
  if (known) return known;
  if (routeCount >= MAX_ROUTES) return "(other)";
  routeCount++;
  const name = `${method} ${template.slice(0, LONGEST_TEMPLATE)}`.toWellFormed();
  names.set(template, (names.get(template) ?? new Map()).set(method, name));
  return name;
}

function forgetRoutes() {
  names.clear();
  finalNames.clear();
  routeCount = 0;
}

/**
 * The only part of a URL that is ever reported. It runs in interrupts too, so it uses no regular expression.
 * @param {string} path
 */
function firstSegment(path) {
  let end = 1;
  while (end <= LONGEST_WORD && path[end] >= "a" && path[end] <= "z") end++;
  const isWord = path[0] === "/" && end > 1 && (end === path.length || path[end] === "/");
  return isWord ? `${path.slice(0, end)}/*` : "/*";
}

class Request {
  /** @type {number | null} */
  endedAt = null;
  /** When it was last seen to get further. */
  movedAt;
  bytesRead = -1;
  /** Its index among the open requests. */
  place = 0;
  /** @type {any} */
  koaContext;
  /** @type {string | null | undefined} */
  fastifyTemplate;
  /** @type {string | null | undefined} */
  expressTemplate;
  /** @type {object | undefined} */
  expressRoute;
  // Private, since the app can print what its timers and promises carry.
  #url;
  #incoming;
  #response;
  #socket;
  #server;
  #finalRoute = "";

  /**
   * @param {any} incoming
   * @param {any} response
   * @param {any} socket
   * @param {number} began
   * @param {boolean} followed false if it was found in flight, so that `began` is only when it was first seen
   */
  constructor(incoming, response, socket, began, followed) {
    this.#incoming = incoming;
    this.#response = response;
    this.#socket = socket;
    this.#server = socket.server ?? socket;
    /** @type {string} routers cut their prefix off `url` */
    this.#url = followed ? incoming.url : (incoming.originalUrl ?? incoming.url);
    /** @type {string} */
    this.method = incoming.method;
    this.began = this.movedAt = began;
    this.followed = followed;
  }

  get incoming() {
    return this.#incoming;
  }

  get response() {
    return this.#response;
  }

  get socket() {
    return this.#socket;
  }

  /** The client has left. Node does not always tell. */
  get abandoned() {
    return this.#response.destroyed || this.#socket.destroyed;
  }

  path() {
    const query = this.#url.indexOf("?");
    return this.#url.slice(0, query < 0 ? MAX_PATH : Math.min(query, MAX_PATH));
  }

  route() {
    if (this.endedAt !== null) return this.#finalRoute;
    const template = templateOf(this);
    if (template !== undefined) serversWithRouter.add(this.#server);
    if (typeof template === "string") return routeName(this.method, template);
    // Middleware may serve what no route matches. Unless it is mounted there, the first segment may be a parameter.
    const unmatched = template === null && (this.#response.statusCode === NOT_FOUND || !isMounted(this));
    return routeName(this.method, unmatched ? NO_ROUTE : firstSegment(this.path()));
  }

  /** Nothing while a router may yet name it: its first segment would be a route that no request ends under. */
  certainRoute() {
    const route = this.route();
    if (route.endsWith(NO_ROUTE)) return undefined;
    if (finalNames.has(route) || typeof templateOf(this) === "string") return route;
    const server = this.#server;
    const isExpress = typeof server._events.request?.handle === "function";
    return isExpress || serversWithRouter.has(server) ? undefined : route;
  }

  /**
   * Timers and pools that it began may hold it for ever, so it lets go of the app's objects.
   * @param {number} at
   */
  end(at) {
    this.#finalRoute = this.route();
    finalNames.add(this.#finalRoute);
    this.endedAt = at;
    this.#url = "";
    this.#incoming = this.#response = this.#socket = this.#server = this.koaContext = this.expressRoute = undefined;
  }
}

module.exports = { Request, forgetRoutes };
