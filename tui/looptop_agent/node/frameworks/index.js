// Asks each router that the app has loaded for a request's template, and starts the observers of GraphQL.
"use strict";

const { failed } = require("../failures");
const { Wrappers } = require("../probes/wrappers");
const { now } = require("../transport/protocol");
const express = require("./express");

/** @typedef {import("../adapters/http_request").HttpRequest} Request */
/** @typedef {{by: Framework, seen: any}} Sighting what a router's wrapper saw of a request */
/**
 * @typedef {object} Framework
 * @property {(exported: any, routers: Routers) => void} [observe] it throws if the library's insides have changed
 * @property {(request: Request) => string | null | undefined} [template] null: this router has the request, but no
 *   route for it. It may be called from an interrupt, where a regular expression would change RegExp.$1.
 * @property {(request: Request) => boolean} [isMounted] whether something is mounted at its path's first segment
 */

// Each is loaded only once the app has loaded its library. Inner frameworks come first: an app made with one may be
// mounted in an app made with a later one.
const FRAMEWORKS = [
  { name: "Next.js", module: "./next", files: ["/next/dist/server/request-meta.js"] },
  { name: "Hono", module: "./hono", files: ["/hono/dist/context.js", "/hono/dist/cjs/context.js"] },
  { name: "Koa", module: "./koa", files: ["/koa/lib/application.js"] },
  { name: "Express", module: "./express", files: [] }, // read from each request, so it needs no file
  { name: "Fastify", module: "./fastify", files: ["/find-my-way/index.js"] },
  { name: "hapi", module: "./hapi", files: ["/@hapi/hapi/lib/request.js"] },
  {
    name: "graphql-js",
    module: "./graphql",
    files: ["/graphql/execution/execute.js", "/graphql/execution/execute.mjs"],
  },
  {
    name: "GraphQL Yoga",
    module: "./yoga",
    files: ["/@graphql-tools/executor/esm/execution/execute.js", "/@graphql-tools/executor/cjs/execution/execute.js"],
  },
];

/** @type {Framework[]} those that give templates and are loaded, in the order above */
let inUse = [express.framework];

/** @param {Request} request */
function templateOf(request) {
  let found;
  for (const framework of inUse) {
    try {
      const template = framework.template?.(request);
      if (typeof template === "string") return template;
      if (template === null) found = null;
    } catch (error) {
      failed.routes = error; // its insides have changed
    }
  }
  return found;
}

/** @param {Request} request */
function isMounted(request) {
  try {
    return inUse.some((framework) => framework.isMounted?.(request));
  } catch (error) {
    failed.routes = error;
    return false;
  }
}

/** Observes the routers that the app has loaded, from its first request on. */
class Routers {
  wrappers = new Wrappers("routes");
  /** @type {(() => void)[]} for the changes that are not among the wrappers */
  undo = [];
  libraries;
  names;
  #requests;
  #isRequest;
  /** @type {Map<string, Framework>} by name */
  #loaded = new Map();

  /**
   * @param {import("../probes/routes/requests").Requests} requests
   * @param {(request: unknown) => request is Request} isRequest whether it is one of HTTP
   */
  constructor(requests, isRequest) {
    this.libraries = requests.libraries;
    this.names = requests.names;
    this.#requests = requests;
    this.#isRequest = isRequest;
  }

  current = () => {
    const request = this.#requests.current();
    return this.#isRequest(request) ? request : undefined;
  };

  /** @param {(request: Request) => boolean} isSought */
  filterOpen(isSought) {
    return this.#requests.open.filter(this.#isRequest).filter(isSought);
  }

  /** @param {number} ms for this long, every request is followed, whatever the budget */
  followAllFor(ms) {
    this.#requests.following.followAllUntil(now() + ms);
  }

  /**
   * Starts observing the loaded routers. Returns true if one of them is likely to name this server's requests.
   * @param {any} server
   */
  observeLoaded(server) {
    if (!this.#loaded.size) {
      this.#loaded.set("Express", express.framework);
      for (const each of FRAMEWORKS) this.libraries.whenLoaded(each, (exported) => this.#observe(each, exported));
    }
    this.libraries.look();
    return inUse.length > 1 || express.isApp(server._events.request);
  }

  stop() {
    this.wrappers.remove();
    for (const undo of this.undo.splice(0)) undo();
    inUse = [express.framework];
  }

  /**
   * @param {{name: string, module: string}} library
   * @param {unknown} exported
   */
  #observe({ name, module }, exported) {
    const framework = require(module);
    framework.observe(exported, this);
    this.#loaded.set(name, framework);
    inUse = FRAMEWORKS.flatMap((each) => this.#loaded.get(each.name) ?? []).filter(({ template }) => template);
  }
}

module.exports = { Routers, isExpressApp: express.isApp, isMounted, templateOf };
