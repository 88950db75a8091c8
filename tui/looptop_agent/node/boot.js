// Starts the agent in every Node under `looptop run`, which names this file in NODE_OPTIONS.
"use strict";

try {
  require("./sandboxes").leaveOutSandboxedChildren();
  if (!require("./launchers").isLauncher(process.argv[1])) require("./index").start();
} catch (_) {
  // A Node that is too old for the agent, or one that may not read its files.
}
