// Finds the line that declares a route, such as `app.get("/events", …)`. A request that is already waiting has no
// stack, and a closed server gets no later request to trace. So this is the nearest line that can be known for it.
"use strict";

const { shapeOf } = require("../routes/names");
const { ownFiles, read } = require("../routes/own_files");

/** @typedef {import("./frames").RawFrame} RawFrame */

// Any quoted path, with the method that it is passed to, if it is the first of several arguments.
const PATH = /(?:\.(all|delete|get|patch|post|put|use)\(\s*)?["'`](\/[^"'`\s]{0,200})["'`](\s*,)?/g;
const COMMENT = /^\s*(\/\/|\/?\*)/;
const MAX_ROUTES = 8;

/**
 * A router may be mounted under a prefix, so this takes the longest path in the app's code that ends the route's. If
 * that path is written twice, or not in a declaration, the route may be declared in some other way.
 * @param {string} route
 * @returns {Generator<void, RawFrame[] | undefined, void>}
 */
function* search(route) {
  const [method, path = ""] = route.toLowerCase().split(" ");
  /** @type {RawFrame[] | undefined} */
  let found;
  let longest = 0;
  for (const file of ownFiles()) {
    const text = yield* read(file);
    for (const { 1: verb, 2: written, 3: comma, index = 0 } of text.matchAll(PATH)) {
      yield;
      const shape = shapeOf(written.toLowerCase());
      const serves = [method, "all", "use"].includes(verb);
      if ((verb && !serves) || shape.length < longest || !shapeOf(path).endsWith(shape)) continue;
      const before = serves && comma && shape.length > longest ? text.slice(0, index).split("\n") : [];
      const line = before.at(-1);
      found =
        line === undefined || COMMENT.test(line) ? undefined : [[file, before.length, "<anonymous>", line.length + 2]];
      longest = shape.length;
    }
  }
  return found;
}

class Declarations {
  /** @type {Map<string, RawFrame[] | undefined>} by route */
  #known = new Map();

  /** @param {string} route */
  *of(route) {
    if (!this.#known.has(route) && this.#known.size < MAX_ROUTES) this.#known.set(route, yield* search(route));
    return this.#known.get(route);
  }
}

module.exports = { Declarations };
