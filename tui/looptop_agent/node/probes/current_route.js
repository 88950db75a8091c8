// Tells the sampler which route a loop is serving. The routes probe supplies the answer while it runs.
"use strict";

/**
 * @typedef {object} Running
 * @property {string} route
 * @property {boolean} direct it is the callback that began the request, which is known without following it
 */

const currentRoute = {
  /** @type {(inStall: boolean) => Running | undefined} called from an interrupt, so at any point of any code */
  find: () => undefined,
};

module.exports = { currentRoute };
