// Makes a busy thread answer a request for a sample, through the inspector. No port is opened, and neither the
// Debugger nor the Profiler is enabled: the first slows the app, and the second falsifies its ELU.
//
// The answer comes through the mailbox, so a session is closed at once. One that is open as the process exits would
// make Node print "Waiting for the debugger to disconnect".
"use strict";

const { AGENT_KEY } = require("../transport/protocol");

const SAMPLE = { expression: `process[Symbol.for("${AGENT_KEY}")]?.sample?.()` };

/** @type {import("node:inspector").Session | null} open while Workers are being looked up */
let relay = null;
/** @type {Set<number>} */
const wantedWorkers = new Set();

/** @param {number} threadId */
function interrupt(threadId) {
  if (!process.features.inspector) return;
  if (threadId === 0) {
    evaluate(SAMPLE);
  } else {
    wantedWorkers.add(threadId);
    relay ??= relayToWorkers();
  }
}

/** @param {boolean} wanted whether the main thread's dormant agent is to watch */
function follow(wanted) {
  evaluate({ expression: `process[Symbol.for("${AGENT_KEY}")]?.follow(${wanted})` });
}

/** @param {{expression: string}} request */
function evaluate(request) {
  const session = connect();
  session.post("Runtime.evaluate", request);
  session.disconnect();
}

function hangUp() {
  const session = relay;
  relay = null;
  session?.disconnect();
}

function connect() {
  const session = new (require("node:inspector").Session)();
  session.connectToMainThread();
  return session;
}

/** A Worker can be reached only through the main thread. */
function relayToWorkers() {
  const session = connect();
  /** @type {Map<number, string>} */
  const sessionIds = new Map();
  session.on("NodeWorker.attachedToWorker", ({ params }) => {
    // workerId is the inspector's own count. The title has the threadId.
    sessionIds.set(Number(/\d+/.exec(params.workerInfo.title)?.[0]), params.sessionId);
  });
  const message = JSON.stringify({ id: 1, method: "Runtime.evaluate", params: SAMPLE });
  // Not from inside the session's own callback, where closing it is unsafe.
  const send = () => {
    if (relay !== session) return;
    for (const threadId of wantedWorkers) {
      const sessionId = sessionIds.get(threadId);
      if (sessionId) session.post("NodeWorker.sendMessageToWorker", { sessionId, message });
    }
    wantedWorkers.clear();
    hangUp();
  };
  session.post("NodeWorker.enable", { waitForDebuggerOnStart: false }, () => setImmediate(send));
  return session;
}

module.exports = { follow, hangUp, interrupt };
