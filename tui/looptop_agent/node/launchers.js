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

module.exports = { isLauncher };
