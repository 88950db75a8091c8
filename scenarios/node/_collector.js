const { setFlagsFromString } = require("node:v8");
const { runInNewContext } = require("node:vm");

/** @returns {() => void} */
function borrowCollector() {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  setFlagsFromString("--no-expose-gc");
  return collect;
}

// A full collection, as V8 makes when memory runs short. Left alone, it may make none during a run.
const collectGarbage = globalThis.gc ?? borrowCollector();

module.exports = { collectGarbage };
