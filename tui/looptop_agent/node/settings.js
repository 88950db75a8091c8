// What the launcher tells the agent, through the environment.
"use strict";

const { accessSync, constants, readdirSync, realpathSync, statSync } = require("node:fs");
const path = require("node:path");
const { readDetail } = require("./transport/detail");
const { DEFAULT_THRESHOLD_MS, clip } = require("./transport/protocol");

/** @typedef {ReturnType<typeof readSettings>} Settings */
/** @typedef {{name: string, file: string}} Scenario */

/**
 * @param {NodeJS.ProcessEnv} given
 * @param {boolean} onDemand no launcher started this agent, so it heeds none
 */
function readSettings(given, onDemand = false) {
  const environment = onDemand ? { LOOPTOP_DIR: given.LOOPTOP_DIR } : given;
  const scenarioFolders = (environment.LOOPTOP_SCENARIOS ?? "").split(path.delimiter).filter(Boolean);
  return {
    onDemand,
    name: clip(given.pm_id === undefined ? "" : (given.name ?? "")), // as pm2 gives it
    workingFolder: workingFolder(),
    folder: path.resolve(environment.LOOPTOP_DIR || defaultFolder()),
    launcher: environment.LOOPTOP_LAUNCHER ?? "",
    thresholdMs: Number(environment.LOOPTOP_THRESHOLD_MS) || DEFAULT_THRESHOLD_MS,
    // This applies until the launcher sends its own settings. Dozing is allowed from the start, or the heartbeats of
    // many workers could keep the launcher too busy to send them.
    detail: readDetail({ level: environment.LOOPTOP_DETAIL, stuck: Number(environment.LOOPTOP_STUCK_MS), doze: true }),
    traceSyncIo: Boolean(environment.LOOPTOP_TRACE_SYNC_IO),
    warmLab: Boolean(environment.LOOPTOP_WARM_LAB),
    scenarios: findScenarios(scenarioFolders),
  };
}

/** The same as the Python agent's: transport/folder.py gives the reasons. */
function defaultFolder() {
  const name = `looptop-${process.geteuid?.()}`;
  try {
    if (!canWrite("/tmp") && canWrite("/dev/shm")) return `/dev/shm/${name}-${statSync("/proc/self/ns/pid").ino}`;
  } catch {
    // There is no /proc.
  }
  return `/tmp/${name}`;
}

/** @param {string} folder */
function canWrite(folder) {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

function workingFolder() {
  try {
    return clip(realpathSync.native(".")); // process.cwd() would cache its answer, and the app would get that
  } catch {
    return ""; // it was deleted
  }
}

/**
 * @param {string[]} folders a later one wins a name
 * @returns {Scenario[]}
 */
function findScenarios(folders) {
  const files = new Map();
  for (const folder of folders) {
    for (const file of readdirSync(folder).sort()) {
      const stem = /^([^_.].*)\.js$/.exec(file)?.[1];
      if (stem) files.set(stem.replaceAll("_", "-"), path.resolve(folder, file));
    }
  }
  return Array.from(files, ([name, file]) => ({ name, file }));
}

module.exports = { readSettings };
