// A process that signals itself, as many do to end after Ctrl-C, emits no "exit" event. If one of the watcher's
// inspector sessions were open then, Node would print "Waiting for the debugger to disconnect".
"use strict";

const { Cell } = require("../transport/mailbox");
const { now } = require("../transport/protocol");

const LONGEST_WAIT_MS = 150;
const POLL_MS = 0.1;
const { wait } = Atomics;

/**
 * @param {import("./wrappers").Wrappers} wrappers
 * @param {Int32Array} cells the main thread's
 */
function closeSessionsBeforeOwnSignals(wrappers, cells) {
  wrappers.proxy(process, "kill", (kill, self, args) => {
    const [pid, signal] = args;
    if (signal === 0 || ![0, -1, process.pid, -process.pid].includes(pid)) return Reflect.apply(kill, self, args);
    Atomics.store(cells, Cell.SIGNALLING, 1);
    try {
      const deadline = now() + LONGEST_WAIT_MS;
      // Waiting takes interrupts, and the last of them closes the session on this side.
      for (let open = 1; open && now() < deadline; wait(cells, Cell.SIGNALLING, 1, POLL_MS)) {
        open = Atomics.load(cells, Cell.SESSIONS);
      }
      return Reflect.apply(kill, self, args);
    } finally {
      Atomics.store(cells, Cell.SIGNALLING, 0);
      Atomics.notify(cells, Cell.SIGNALLING);
    }
  });
}

module.exports = { closeSessionsBeforeOwnSignals };
