// Node's own lists of live timers, one for each duration. They hold those from before the agent came, too.
"use strict";

const { clearTimeout } = require("node:timers");

const KEY = "looptop.timers";
const TIMERS_PER_STEP = 32;

/** @type {Record<number, any> | null | undefined} null: out of reach */
let lists;

/** No API gives them, so the inspector reads them from the scope of clearTimeout, once. */
function findLists() {
  const session = new (require("node:inspector").Session)();
  /** @type {(method: string, parameters: object) => any} within one thread, the reply comes at once */
  const ask = (method, parameters) => {
    let reply;
    session.post(method, parameters, (_error, result) => {
      reply = result;
    });
    return reply;
  };
  const holder = { known: clearTimeout, found: null };
  const held = `globalThis[Symbol.for("${KEY}")]`;
  Reflect.defineProperty(globalThis, Symbol.for(KEY), { value: holder, configurable: true });
  try {
    session.connect();
    const { objectId } = ask("Runtime.evaluate", { expression: `${held}.known` }).result;
    const { internalProperties } = ask("Runtime.getProperties", { objectId, ownProperties: true });
    const scopes = internalProperties.find((/** @type {any} */ { name }) => name === "[[Scopes]]");
    const functionDeclaration = `function () { ${held}.found = this[0].object.timerListMap; }`;
    ask("Runtime.callFunctionOn", { objectId: scopes.value.objectId, functionDeclaration });
    return holder.found ?? null;
  } finally {
    session.disconnect();
    Reflect.deleteProperty(globalThis, Symbol.for(KEY));
  }
}

function openLists() {
  if (lists !== undefined) return;
  lists = null;
  lists = findLists();
}

/** @param {number} duration */
const newestTimer = (duration) => lists?.[Math.trunc(duration)]?._idleNext;

/**
 * Visits each timer that was set by this time.
 * @param {number} until on libuv's clock
 * @param {(timer: any) => void} visit
 * @returns {import("../slices").Walk}
 */
function* walkTimers(until, visit) {
  let count = 0;
  for (const list of Object.values(lists ?? {})) {
    // A list runs from its oldest timer to its newest. In a pause, any may end or be moved to the far end.
    const visited = [];
    const starts = [];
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

module.exports = { newestTimer, openLists, walkTimers };
