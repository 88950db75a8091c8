// Sends a request to a thread through the inspector, which interrupts whatever JavaScript runs there. No port is opened,
// and neither the Debugger nor the Profiler is enabled: the first slows the app, and the second falsifies its ELU.
//
// Answers come through the mailbox, so a session is closed at once. One that is open as the process exits would make
// Node print "Waiting for the debugger to disconnect".
"use strict";

const { workerData } = require("node:worker_threads");
const { Cell, Mailbox } = require("../transport/mailbox");

/** @typedef {{method: string, params?: object}} Request */
/** @typedef {() => Request | null} Prepare called at the last moment; null if nothing is to be sent after all */
/** @typedef {import("node:inspector").Session} Session */

const REPLY_MS = 60;
const SIGNALLING_MS = 200;
const TERMINATE = { method: "Runtime.terminateExecution" };

const { cells } = new Mailbox(workerData.memory); // the main thread's
/** @type {Set<Session>} those that are open, each on its way to Workers */
const relays = new Set();
/** @type {Map<number, Prepare>} */
const forWorkers = new Map();
/** @type {typeof import("node:inspector") | undefined} loaded late, since Node can be built without it */
let inspector;

/**
 * @param {number} threadId
 * @param {Prepare} prepare
 */
function send(threadId, prepare) {
  if (!process.features.inspector) return;
  if (threadId === 0) {
    const session = connect();
    const request = prepare();
    if (request) session.post(request.method, request.params);
    disconnect(session);
    return;
  }
  if (!forWorkers.size) {
    relay((session, forward) => {
      for (const [id, each] of forWorkers) forward(id, each);
      forWorkers.clear();
      close(session);
    });
  }
  forWorkers.set(threadId, prepare);
}

/**
 * Waits a moment for the reply. If that says that the Worker has been terminated, and yet it runs, this ends it.
 * @param {number} threadId
 * @param {Prepare} prepare
 */
function sendOrTerminate(threadId, prepare) {
  relay((session, forward) => {
    session.once("NodeWorker.receivedMessageFromWorker", ({ params }) => {
      const { error, result } = JSON.parse(params.message);
      setImmediate(() => {
        if (error || result.result?.value === true) forward(threadId, () => TERMINATE);
        close(session);
      });
    });
    forward(threadId, prepare);
    setTimeout(close, REPLY_MS, session);
  });
}

/** While it is, this thread's event loop must turn. */
const isRelaying = () => relays.size > 0;

function hangUp() {
  for (const session of relays) close(session);
  forWorkers.clear();
}

/**
 * Not from inside the session's own callback, where that is unsafe.
 * @param {Session} session
 */
function close(session) {
  if (relays.delete(session)) disconnect(session);
}

/** @param {Session} session */
function disconnect(session) {
  session.disconnect();
  Atomics.sub(cells, Cell.SESSIONS, 1);
}

function connect() {
  Atomics.add(cells, Cell.SESSIONS, 1);
  if (Atomics.load(cells, Cell.SIGNALLING)) {
    hangUp();
    Atomics.sub(cells, Cell.SESSIONS, 1);
    Atomics.wait(cells, Cell.SIGNALLING, 1, SIGNALLING_MS);
    Atomics.add(cells, Cell.SESSIONS, 1);
  }
  inspector ??= require("node:inspector");
  const session = new inspector.Session();
  session.connectToMainThread();
  return session;
}

/**
 * A Worker can be reached only through the main thread.
 * @param {(session: Session, forward: (threadId: number, prepare: Prepare) => void) => void} onReady
 */
function relay(onReady) {
  const session = connect();
  relays.add(session);
  /** @type {Map<number, string>} */
  const sessionIds = new Map();
  session.on("NodeWorker.attachedToWorker", ({ params }) => {
    // workerId is the inspector's own count. The title has the threadId.
    sessionIds.set(Number(/\d+/.exec(params.workerInfo.title)?.[0]), params.sessionId);
  });
  /** @type {(threadId: number, prepare: Prepare) => void} */
  const forward = (threadId, prepare) => {
    const sessionId = sessionIds.get(threadId);
    const request = sessionId && relays.has(session) && prepare();
    if (!sessionId || !request) return;
    session.post("NodeWorker.sendMessageToWorker", { sessionId, message: JSON.stringify({ id: 1, ...request }) });
  };
  const ready = () => relays.has(session) && onReady(session, forward);
  session.post("NodeWorker.enable", { waitForDebuggerOnStart: false }, () => setImmediate(ready));
}

module.exports = { hangUp, isRelaying, send, sendOrTerminate };
