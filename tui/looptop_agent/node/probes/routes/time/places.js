// Where a promise or another resource was made: the app's innermost line, and the libraries that this line called.
// Source maps are followed later, between callbacks, since that can change the app's RegExp.$1.
"use strict";

const { AGENT_ROOT } = require("../../../failures");
const { innermostSites, rawFrame } = require("../../stacks");
const { HOOKS, isOwnFile, packageOf } = require("../../waits/frames");

/** @typedef {import("../../../transport/protocol").RawFrame} RawFrame */
/**
 * @typedef {object} Place
 * @property {RawFrame | undefined} own
 * @property {RawFrame[]} called innermost first: the frame by which each library was entered
 * @property {boolean} combines Promise.all made it, or allSettled
 * @property {boolean} iterates it is for the next chunk of a `for await`
 */

const FRAMES = 32;
const MAX_CALLED = 4;

/** @type {Place} */
const NOWHERE = { own: undefined, called: [], combines: false, iterates: false };

/** @returns {Place | undefined} nothing if no stack can be taken */
function placeOfCaller() {
  const stack = innermostSites(FRAMES);
  if (!stack.length) return undefined;
  /** @type {Map<string, NodeJS.CallSite>} */
  const entries = new Map();
  const place = { ...NOWHERE };
  for (const site of stack) {
    const file = site.getFileName();
    if (site.isAsync()) break;
    if (!file) {
      const name = entries.size ? "" : site.getFunctionName();
      place.combines ||= name === "all" || name === "allSettled";
      place.iterates ||= name === "next";
    } else if (!file.startsWith(AGENT_ROOT) && !HOOKS.includes(file)) {
      if (isOwnFile(file)) {
        place.own = rawFrame(site, file);
        break;
      }
      entries.set(packageOf(file) ?? file, site);
    }
  }
  const sites = [...entries.values()];
  sites.splice(MAX_CALLED / 2, Math.max(sites.length - MAX_CALLED, 0));
  place.called = sites.map((site) => rawFrame(site, String(site.getFileName())));
  return place;
}

module.exports = { NOWHERE, placeOfCaller };
