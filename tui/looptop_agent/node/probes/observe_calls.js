// Wraps a function to see what it returned. The app's callbacks never run inside it, so their stacks stay the same.
"use strict";

/**
 * @param {object[]} owners all that hold the function under this key
 * @param {string} key
 * @param {(result: any, self: any, args: any[]) => void} observe
 * @returns {() => void} takes the wrapper off
 */
function observeCalls(owners, key, observe) {
  const original = Reflect.get(owners[0], key);
  if (typeof original !== "function") return () => {};
  let active = true;

  /** @type {(this: unknown, ...args: unknown[]) => unknown} */
  const wrapper = function (...args) {
    const result = Reflect.apply(original, this, args);
    try {
      if (active) observe(result, this, args);
    } catch {
      // The function's insides have changed. The app must not notice.
    }
    return result;
  };
  Object.defineProperties(wrapper, Object.getOwnPropertyDescriptors(original));

  /** @type {(from: unknown, to: unknown) => void} */
  const replace = (from, to) => {
    for (const owner of owners) if (Reflect.get(owner, key) === from) Reflect.set(owner, key, to);
  };
  replace(original, wrapper);
  return () => {
    active = false; // for those who kept the wrapper, or wrapped it in turn
    replace(wrapper, original);
  };
}

module.exports = { observeCalls };
