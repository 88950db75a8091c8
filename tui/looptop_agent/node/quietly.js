// Nothing of the agent's may be thrown into the app.
"use strict";

/** @param {() => void} step */
function quietly(step) {
  try {
    step();
  } catch {
    // Printing it would change the app's output.
  }
}

module.exports = { quietly };
