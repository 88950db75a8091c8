// The agent of one thread. Every part is started here, and gives back the function that undoes it.
"use strict";

const { isMainThread } = require("node:worker_threads");
const { wrapBlockers } = require("./loop/blockers");
const { Counters } = require("./loop/counters");
const { Heartbeat } = require("./loop/heartbeat");
const { Sampler } = require("./loop/sampler");
const { Scenarios } = require("./loop/scenarios");
const { SyncIo } = require("./loop/sync_io");
const { Mailbox } = require("./mailbox");
const { AGENT_KEY } = require("./protocol");
const { readSettings } = require("./settings");
const { ThreadClock } = require("./thread_clock");
const { joinWatcher, startWatcher } = require("./watcher_link");

const KEY = Symbol.for(AGENT_KEY);

function start() {
  if (KEY in process) return;
  /** @type {(() => void)[]} */
  const undo = [];
  const stop = () => {
    for (const step of undo.splice(0).reverse()) {
      try {
        step();
      } catch {
        // The other parts must still be undone.
      }
    }
  };
  try {
    startParts(undo, stop);
  } catch (error) {
    stop();
    throw error;
  }
}

/**
 * @param {(() => void)[]} undo takes each part's last step, to be run in reverse order
 * @param {() => void} stop
 */
function startParts(undo, stop) {
  const mailbox = new Mailbox();
  const link = isMainThread ? startWatcher(mailbox, readSettings(process.env), stop) : joinWatcher(mailbox);
  if (!link) return;
  undo.push(link.close);

  const clock = ThreadClock.ofThisThread();
  undo.push(() => clock.close());

  const counters = new Counters(mailbox);
  undo.push(() => counters.stop());

  const syncIo = link.settings.traceSyncIo ? new SyncIo(mailbox) : null;
  undo.push(() => syncIo?.report());

  const scenarios = new Scenarios(mailbox, isMainThread ? link.settings.scenarios : []);
  undo.push(() => scenarios.stop());

  const sampler = new Sampler(mailbox, clock, syncIo);
  undo.push(() => sampler.stop());
  undo.push(wrapBlockers(sampler));

  const heartbeat = new Heartbeat(mailbox, clock, (at) => {
    if (!link.keepInTouch()) return stop();
    sampler.onBeat();
    counters.onBeat(at);
    syncIo?.onBeat(at);
    scenarios.onBeat();
  });
  undo.push(() => heartbeat.stop());

  Object.defineProperty(process, KEY, { value: { sample: () => sampler.answer(), stop }, configurable: true });
  undo.push(() => Reflect.deleteProperty(process, KEY));

  process.on("exit", stop);
  undo.push(() => process.off("exit", stop));
}

module.exports = { start };
