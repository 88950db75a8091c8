// Sends a request to a thread through the inspector, which interrupts whatever JavaScript runs there. No port is opened,
// and neither the Debugger nor the Profiler is enabled: the first slows the app, and the second falsifies its ELU.
//
// Answers come through the mailbox, so a session is closed at once. One that is open as the process exits would make
// Node print "Waiting for the debugger to disconnect".
"use strict";

/** @typedef {{method: string, params?: object}} Request */
/** @typedef {() => Request | null} Prepare called at the last moment; null if nothing is to be sent after all */

/** @type {import("node:inspector").Session | null} open while Workers are being looked up */
let relay = null;
/** @type {Map<number, Prepare>} */
const forWorkers = new Map();

/**
 * @param {number} threadId
 * @param {Prepare} prepare
 */
function send(threadId, prepare) {
  if (!process.features.inspector) return;
  if (threadId !== 0) {
    forWorkers.set(threadId, prepare);
    relay ??= relayToWorkers();
    return;
  }
  const session = connect();
  const request = prepare();
  if (request) session.post(request.method, request.params);
  session.disconnect();
}

/** While it is, this thread's event loop must turn. */
const isRelaying = () => relay !== null;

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
  // Not from inside the session's own callback, where closing it is unsafe.
  const forward = () => {
    if (relay !== session) return;
    for (const [threadId, prepare] of forWorkers) {
      const sessionId = sessionIds.get(threadId);
      const request = sessionId && prepare();
      if (!sessionId || !request) continue;
      session.post("NodeWorker.sendMessageToWorker", { sessionId, message: JSON.stringify({ id: 1, ...request }) });
    }
    forWorkers.clear();
    hangUp();
  };
  session.post("NodeWorker.enable", { waitForDebuggerOnStart: false }, () => setImmediate(forward));
  return session;
}

module.exports = { hangUp, isRelaying, send };
