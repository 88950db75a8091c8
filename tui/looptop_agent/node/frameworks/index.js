// Asks each router for a request's template. One that is unknown, or has changed its insides, gives none.
"use strict";

const { Wrappers } = require("../probes/wrappers");
const { quietly } = require("../failures");

/** @typedef {import("../probes/routes/request").Request} Request */
/**
 * @typedef {object} Framework
 * @property {string} [file] how the path of the module to observe ends
 * @property {(wrappers: Wrappers, exported: any, current: () => Request | undefined) => void} [observe]
 * @property {(request: Request) => string | null | undefined} template null: it is this router's, but has no route.
 *   It may be called from an interrupt, where a regular expression would change the app's RegExp.$1.
 * @property {(request: Request) => boolean} [isMounted] whether something is mounted at its path's first segment
 */

/** @type {Framework[]} an app of one may be mounted in a later one */
const FRAMEWORKS = [require("./koa"), require("./express"), require("./fastify")];

/** @param {Request} request */
function templateOf(request) {
  let found;
  for (const framework of FRAMEWORKS) {
    try {
      const template = framework.template(request);
      if (typeof template === "string") return template;
      if (template === null) found = null;
    } catch {
      // The next may know it.
    }
  }
  return found;
}

/** @param {Request} request */
function isMounted(request) {
  try {
    return FRAMEWORKS.some((framework) => framework.isMounted?.(request));
  } catch {
    return false;
  }
}

/** Observes the routers that the app has loaded. It never loads one. */
class Routers {
  #current;
  #wrappers = new Wrappers();
  #observed = new Set();
  #servers = new WeakSet();

  /** @param {() => Request | undefined} current */
  constructor(current) {
    this.#current = current;
  }

  /** @param {object} server its router is loaded by the time of its first request */
  meet(server) {
    if (this.#servers.has(server)) return;
    this.#servers.add(server);
    for (const path of Object.keys(require.cache)) {
      const observe = FRAMEWORKS.find(({ file }) => file && path.endsWith(file))?.observe;
      if (!observe || this.#observed.has(path)) continue;
      this.#observed.add(path);
      quietly(() => observe(this.#wrappers, require.cache[path]?.exports, this.#current));
    }
  }

  stop() {
    this.#wrappers.remove();
  }
}

module.exports = { Routers, isMounted, templateOf };
