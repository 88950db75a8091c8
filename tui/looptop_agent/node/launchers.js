// Package managers and compilers only start the app. Their own loops are of no interest.
"use strict";

const { realpathSync } = require("node:fs");

const LAUNCHERS = [
  /\/node_modules\/(npm|pnpm|yarn|corepack|nodemon|cross-env)\/(bin|dist|src)\//,
  /\/node_modules\/(tsx\/dist\/cli|esbuild\/lib\/main)\./,
  /\/(npm-cli|npx-cli|npm-prefix|corepack)\.c?js$/,
  /\/(bin|dist|releases)\/(yarn|yarnpkg|pnpm|pnpx)(-[\w.-]+)?\.[cm]?js$/,
];

/** @param {string | undefined} script */
function isLauncher(script) {
  try {
    const file = realpathSync(script ?? "");
    return LAUNCHERS.some((pattern) => pattern.test(file));
  } catch {
    return false;
  }
}

/** Node's own test runner has no inspector, and a Worker that connects to it there aborts the process. */
function isTestRunner() {
  if (!process.execArgv.some((flag) => /^--(test|watch)|config-file/.test(flag))) return false;
  try {
    const session = new (require("node:inspector").Session)();
    session.connect();
    session.disconnect();
    return false; // such as with --test-isolation=none, where the tests run in this process
  } catch {
    return true;
  }
}

module.exports = { isLauncher, isTestRunner };
