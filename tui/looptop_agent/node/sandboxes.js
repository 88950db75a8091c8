// Under the permission model, Node refuses to start if it may not read a file named by --require.
// So a child that asks for that model is started without the agent.
"use strict";

const { ChildProcess } = require("node:child_process");

const PERMISSION_FLAG = /(^|[\s=])--(experimental-)?permission(\s|$)/;
const OUR_OPTION = /--require ("[^"]*|\S*)\/looptop_agent\/node\/boot\.js"? ?/g;

function leaveOutSandboxedChildren() {
  const prototype = /** @type {any} */ (ChildProcess.prototype);
  prototype.spawn = new Proxy(prototype.spawn, {
    apply(spawn, child, args) {
      const options = args[0];
      /** @type {string[]} */
      const pairs = Array.isArray(options?.envPairs) ? options.envPairs : [];
      const index = pairs.findIndex((pair) => pair.startsWith("NODE_OPTIONS="));
      if (index >= 0 && PERMISSION_FLAG.test([pairs[index]].concat(options.args).join(" "))) {
        pairs[index] = pairs[index].replace(OUR_OPTION, "");
      }
      return Reflect.apply(spawn, child, args);
    },
  });
}

module.exports = { leaveOutSandboxedChildren };
