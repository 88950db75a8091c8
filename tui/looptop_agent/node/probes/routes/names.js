// The names of one thread's routes, of which there are never too many.
"use strict";

const OTHER = "(other)"; // the route of a request that has no name yet, or when there are too many
const MAX_ROUTES = 200;
const LONGEST_TEMPLATE = 200;

class Names {
  /** @type {Map<string, Map<string, string>>} by template, then by verb */
  #known = new Map();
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
    return name;
  }
}

module.exports = { Names, OTHER };
