// Nothing of the agent's may be thrown into the app.
"use strict";

/** @param {() => void} step */
function quietly(step) {
  try {
    step();
  } catch {
    // There is nobody to tell.
  }
}

module.exports = { quietly };
