// Asks each router for a request's template. One that is unknown gives none.
"use strict";

const { failed, quietly } = require("../failures");
const { Wrappers } = require("../probes/wrappers");
const express = require("./express");

/** @typedef {import("../adapters/http_request").HttpRequest} Request */
/** @typedef {{by: Framework, seen: any}} Sighting what a router's wrapper saw of a request */
/**
 * @typedef {object} Framework
 * @property {string} [file] how the path of the module to observe ends
 * @property {(wrappers: Wrappers, exported: any, current: () => Request | undefined) => void} [observe]
 * @property {(request: Request) => string | null | undefined} template null: it is this router's, but has no route.
 *   It may be called from an interrupt, where a regular expression would change the app's RegExp.$1.
 * @property {(request: Request) => boolean} [isMounted] whether something is mounted at its path's first segment
 */

/** @type {Framework[]} an app of one may be mounted in a later one */
const FRAMEWORKS = [require("./koa"), express.framework, require("./fastify")];

/** @param {Request} request */
function templateOf(request) {
  let found;
  for (const framework of FRAMEWORKS) {
    try {
      const template = framework.template(request);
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
    return FRAMEWORKS.some((framework) => framework.isMounted?.(request));
  } catch (error) {
    failed.routes = error;
    return false;
  }
}

/** Observes the routers that the app has loaded. It never loads one. */
class Routers {
  #current;
  #wrappers = new Wrappers("routes");
  #observed = new Set();

  /** @param {() => Request | undefined} current */
  constructor(current) {
    this.#current = current;
  }

  /**
   * Returns true if one of them is likely to name this server's requests.
   * @param {any} server
   */
  observeLoaded(server) {
    for (const path of Object.keys(require.cache)) {
      const observe = FRAMEWORKS.find(({ file }) => file && path.endsWith(file))?.observe;
      if (!observe || this.#observed.has(path)) continue;
      this.#observed.add(path);
      quietly(() => observe(this.#wrappers, require.cache[path]?.exports, this.#current), "routes");
    }
    return this.#observed.size > 0 || express.isApp(server._events.request);
  }

  stop() {
    this.#wrappers.remove();
  }
}

module.exports = { Routers, isExpressApp: express.isApp, isMounted, templateOf };
