// Node's own lists of live timers, one for each duration. They hold those from before the agent came, too.
"use strict";

const { internals } = require("../internals");

const TIMERS_PER_STEP = 32;

/** @param {number} duration */
const newestTimer = (duration) => internals()?.require("internal/timers").timerListMap[Math.trunc(duration)]?._idleNext;

/**
 * Visits each timer that was set by this time.
 * @param {number} until on libuv's clock
 * @param {(timer: any) => void} visit
 * @returns {import("../slices").Walk}
 */
function* walkTimers(until, visit) {
  let count = 0;
  /** @type {any[]} */
  const visited = [];
  const starts = [];
  // Copying the heap is quick. Listing the keys of Node's map takes over 100 ms for 200,000 durations.
  for (const list of internals()?.timerHeap.slice() ?? []) {
    if (++count % TIMERS_PER_STEP === 0) yield;
    if (!list) continue;
    // A list runs from its oldest timer to its newest. In a pause, any may end or be moved to the far end.
    while (visited.pop()) starts.pop();
    for (let timer = list._idlePrev; timer && timer !== list && timer._idleStart <= until; timer = timer._idlePrev) {
      visit(timer);
      visited.push(timer);
      starts.push(timer._idleStart);
      if (++count % TIMERS_PER_STEP) continue;
      yield;
      // Go on from the last that is still in its place.
      for (timer = visited.at(-1); timer && !(timer._idlePrev && timer._idleStart === starts.at(-1)); ) {
        visited.pop();
        starts.pop();
        timer = visited.at(-1);
      }
      timer ??= list;
    }
  }
}

module.exports = { newestTimer, walkTimers };
