// An agent that was put into a running process watches only while it has a reader.
// It is woken through the inspector, and so in the middle of whatever the main thread is doing.
"use strict";

const { clearImmediate, setImmediate } = require("node:timers");
const { captureStack } = require("./probes/stacks");
const { quietly } = require("./failures");

// Code that the agent is about to call itself, and must not find half done.
const UNSAFE_TO_REENTER = /^node:internal\/(timers|linkedlist|priority_queue|modules\/)|^node:timers$/;

/**
 * At once if that is safe, so that a loop which is stuck can still be watched.
 * @param {() => void} step
 */
function soon(step) {
  if (UNSAFE_TO_REENTER.test(captureStack().frames[0]?.[0] ?? "")) Promise.resolve().then(() => quietly(step));
  else quietly(step);
}

/**
 * Gives the function that the watcher calls as its first reader comes, and as its last one goes.
 * @param {() => void} wake
 * @param {() => void} sleep
 * @returns {(wanted: boolean) => void}
 */
function follower(wake, sleep) {
  /** @type {NodeJS.Immediate | undefined} */
  let sleeping;
  return (wanted) =>
    soon(() => {
      clearImmediate(sleeping);
      if (wanted) {
        sleep();
        wake();
      } else {
        sleeping = setImmediate(soon, sleep).unref(); // not from inside a heartbeat or a wrapper
      }
    });
}

module.exports = { follower, soon };
