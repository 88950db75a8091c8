// Finds the libraries that the app has loaded, as CommonJS or as ES modules. It never loads one.
"use strict";

const { channel } = require("node:diagnostics_channel");
const Module = require("node:module");
const { ChangedLibrary, failed, quietly } = require("../failures");
const { now } = require("../transport/protocol");
const { hasLoaded, internals } = require("./internals");
const { toPath } = require("./positions");

/**
 * @typedef {object} Library
 * @property {string} name as its users know it
 * @property {string[]} files how the path of the module to observe may end, or `node:` and one of Node's own
 */

const EVALUATED = 4; // V8's status of an ES module that has run to its end
// Node tells nobody that it has loaded a module, so the lists are read again, less often while they stay the same.
// While a wanted library is half loaded the first rest is one beat, since its first request may come at once.
const REST_MS = { whileLoading: 10, shortest: 100, longest: 5000 };
// An app's first job or call may come before the next reading, but it needs a connection. So the lists are also read at
// each of the first few connections.
const CONNECTIONS = [channel("net.client.socket"), channel("net.server.socket")];
const LOOKS_AT_CONNECTIONS = 8;

/** @returns {Record<string, NodeJS.Module>} by path */
const commonModules = () => Reflect.get(Module, "_cache");

/** @returns {Map<string, any>} the jobs that load ES modules, by URL; Node has no API for it */
function esModules() {
  const node = internals();
  if (!node || !hasLoaded("internal/modules/esm/module_job")) return new Map();
  const loader = hasLoaded("internal/process/esm_loader")
    ? node.require("internal/process/esm_loader").esmLoader // early releases of Node 20
    : node.require("internal/modules/esm/loader").getOrInitializeCascadedLoader();
  return loader.loadCache ?? loader.moduleMap;
}

/** The paths of CommonJS modules, and the URLs of ES modules. */
const loadedFiles = () => [...Object.keys(commonModules()), ...esModules().keys()];

/**
 * @param {string} file
 * @returns {any} nothing for a module that has not run to its end
 */
function exportsOf(file) {
  if (file.startsWith("node:")) return internals()?.require(file.slice("node:".length));
  const common = commonModules()[toPath(file)];
  if (common) return common.loaded ? common.exports : undefined;
  const module = esModules().get(file)?.module;
  return module?.getStatus() === EVALUATED ? module.getNamespace() : undefined;
}

/**
 * Throws unless the owner has these methods, so that a library whose insides have changed is reported.
 * @param {any} owner
 * @param {string[]} methods
 */
function requireMethods(owner, ...methods) {
  if (methods.some((method) => typeof owner[method] !== "function")) throw new TypeError("a method is missing");
}

class Libraries {
  /** @type {{library: Library, observe: (exported: any) => void, observed: Set<string>}[]} */
  #wanted = [];
  #moduleCount = 0;
  /** The last look found a wanted library that had not run to its end. One whose import failed never does. */
  #hasUnfinished = false;
  #restMs = REST_MS.shortest;
  #due = 0;
  #looksAtConnections = LOOKS_AT_CONNECTIONS;

  constructor() {
    for (const each of CONNECTIONS) each.subscribe(this.onConnection);
  }

  /**
   * @param {Library} library
   * @param {(exported: any) => void} observe called once for each copy of it, from the next look on
   */
  whenLoaded(library, observe) {
    this.#wanted.push({ library, observe, observed: new Set() });
    this.#moduleCount = 0;
  }

  /** @param {number} at */
  onBeat(at) {
    if (at >= this.#due) this.look();
  }

  look() {
    const files = loadedFiles();
    const count = files.length + /** @type {any} */ (process).moduleLoadList.length;
    const isSame = count === this.#moduleCount;
    this.#moduleCount = count;
    if (!isSame || this.#hasUnfinished) this.#observeAmong(files);
    const firstRestMs = this.#hasUnfinished ? REST_MS.whileLoading : REST_MS.shortest;
    this.#restMs = isSame ? Math.min(2 * this.#restMs, REST_MS.longest) : firstRestMs;
    this.#due = now() + this.#restMs;
  }

  stop() {
    for (const each of CONNECTIONS) each.unsubscribe(this.onConnection);
  }

  /** @param {string[]} files */
  #observeAmong(files) {
    this.#hasUnfinished = false;
    // An observer may ask for a further library, which this loop then reaches too.
    for (const { library, observe, observed } of this.#wanted) {
      const found = library.files.flatMap((end) => {
        if (end.startsWith("node:")) return hasLoaded(end.slice("node:".length)) ? [end] : [];
        return files.filter((file) => file.endsWith(end));
      });
      for (const file of found) if (!observed.has(toPath(file))) this.#observe(library, file, observe, observed);
    }
  }

  /**
   * @param {Library} library
   * @param {string} file
   * @param {(exported: any) => void} observe
   * @param {Set<string>} observed
   */
  #observe(library, file, observe, observed) {
    const exported = exportsOf(file);
    if (!exported) {
      this.#hasUnfinished = true;
      return;
    }
    observed.add(toPath(file));
    try {
      observe(exported);
    } catch {
      failed.routes = new ChangedLibrary(library.name);
    }
  }

  onConnection = () => {
    if (this.#looksAtConnections-- > 0) quietly(() => this.look(), "routes");
    // Not at once: Node is going through the channel's subscribers, and would skip the next one.
    if (this.#looksAtConnections === 0) queueMicrotask(() => this.stop());
  };
}

module.exports = { Libraries, loadedFiles, requireMethods };
