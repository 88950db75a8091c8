// Tells the samplers which route a loop is serving. The routes probe supplies the answer while it runs.
"use strict";

const currentRoute = {
  /** @type {() => string | undefined} called from an interrupt, so at any point of the app's code or the agent's */
  find: () => undefined,
};

module.exports = { currentRoute };
