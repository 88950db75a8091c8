// The names of one thread's routes, of which there are never too many.
"use strict";

const OTHER = "(other)"; // the route of a request that has no name yet, or when there are too many
const MAX_ROUTES = 200;
const LONGEST_TEMPLATE = 200;
const PARAMETER_STARTS = [":", "{", "["];

/**
 * Replaces each parameter with `*`, as in the name of a request that no router has named: `/users/:id` is `/users/*`.
 * It uses no regular expression, since it may run in an interrupt, where that would change the app's `RegExp.$1`.
 * @param {string} template
 */
const shapeOf = (template) =>
  template
    .split("/")
    .map((segment) => (PARAMETER_STARTS.includes(segment[0]) ? "*" : segment))
    .join("/");

class Names {
  /** @type {Map<string, Map<string, string>>} by template, then by verb */
  #known = new Map();
  /** @type {Map<string, string>} the routers' templates that have parameters, by verb and shape */
  #byShape = new Map();
  #count = 0;

  /**
   * @param {string} verb one of a fixed few
   * @param {string} template from the app's code, never from a request
   */
  of(verb, template) {
    const known = this.#known.get(template)?.get(verb);
    if (known) return known;
    if (this.#count >= MAX_ROUTES) return OTHER;
    this.#count++;
    const name = `${verb} ${template.slice(0, LONGEST_TEMPLATE)}`.toWellFormed();
    this.#known.set(template, (this.#known.get(template) ?? new Map()).set(verb, name));
    const shape = shapeOf(template);
    if (shape !== template) this.#byShape.set(`${verb} ${shape}`, template);
    return name;
  }

  /**
   * Returns the template that a router has given to such a path, or else the words themselves.
   * @param {string} verb
   * @param {string} words a path's own words
   */
  templateLike(verb, words) {
    return this.#byShape.get(`${verb} ${words}`) ?? words;
  }
}

module.exports = { Names, OTHER, shapeOf };
