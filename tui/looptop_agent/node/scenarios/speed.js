// How fast the machine was during a run: the speed of a core just before it, times the share of a core that it got.
"use strict";

const { readFileSync } = require("node:fs");

const COMPUTING_SHARE = 0.5; // a run that wanted a core for less of its time does not depend on the machine's speed
const NS_A_MS = 1e6;

/** In the worker. Gives steps a millisecond, and the worker's folder in /proc. */
function checkCore() {
  const steps = 100_000; // so few that most trials are not interrupted
  const addRoots = () => {
    let total = 2 ** 32;
    for (let n = 0; n < steps; n++) total += Math.floor(Math.sqrt(n));
    return total;
  };
  const times = Array.from({ length: 201 }, () => {
    const began = performance.now();
    return addRoots() && performance.now() - began;
  }).sort((a, b) => a - b);
  const { existsSync, readlinkSync } = require("node:fs");
  const worker = existsSync("/proc/thread-self") ? readlinkSync("/proc/thread-self") : "";
  return { coreSpeed: steps / times[times.length >> 1], worker };
}

/**
 * Nanoseconds on a core and in the queue for one, of this thread and the worker.
 * @param {string} worker
 */
function scheduled(worker) {
  try {
    const [own, its] = ["thread-self", worker].map((each) =>
      readFileSync(`/proc/${each}/schedstat`, "latin1").split(" "),
    );
    return { ran: Number(own[0]) + Number(its[0]), queued: Number(own[1]) + Number(its[1]) };
  } catch {
    return null;
  }
}

/**
 * Gives a function that gives steps a millisecond, or null for a run that mostly waited. Off Linux, it is the core's
 * speed alone.
 * @param {{coreSpeed: number, worker: string}} core
 */
function startMeter({ coreSpeed, worker }) {
  const [began, before] = [performance.now(), scheduled(worker)];
  return () => {
    const after = scheduled(worker);
    if (!before || !after) return Math.round(coreSpeed);
    const [ran, queued] = [after.ran - before.ran, after.queued - before.queued];
    if (ran + queued <= (performance.now() - began) * NS_A_MS * COMPUTING_SHARE) return null;
    return Math.round((coreSpeed * ran) / (ran + queued));
  };
}

module.exports = { checkCore, startMeter };
