// A Worker that serves no socket has the role "worker": blocking is its job, and in Atomics.wait it is idle.
"use strict";

const { subscribe, unsubscribe } = require("node:diagnostics_channel");
const { Server } = require("node:net");
const { quietly } = require("../failures");
const { activeHandles } = require("../probes/internals");

// An older Node has only the second, which tells of the first connection.
const CHANNELS = ["tracing:net.server.listen:asyncEnd", "net.server.socket"];

/**
 * @param {import("./heartbeat").Heartbeat} heartbeat a Worker's
 * @param {import("../probes/wrappers").Wrappers} wrappers
 * @returns {() => void} stops following
 */
function followRole(heartbeat, wrappers) {
  if (activeHandles().some((handle) => handle instanceof Server)) return () => {};
  heartbeat.setRole("worker");

  // It stays subscribed: leaving a channel while it publishes makes an older Node skip the next subscriber.
  const onServing = () => quietly(() => heartbeat.setRole("main"));
  for (const name of CHANNELS) subscribe(name, onServing);

  const [park, unpark] = [() => heartbeat.park(), () => heartbeat.unpark()];
  wrappers.proxy(Atomics, "wait", (wait, self, args) => {
    quietly(park);
    try {
      return Reflect.apply(wait, self, args);
    } finally {
      quietly(unpark);
    }
  });
  return () => {
    for (const name of CHANNELS) unsubscribe(name, onServing);
  };
}

module.exports = { followRole };
