// Follows the source maps on disk, in the watcher's thread, so that the app does not wait for them to be parsed.
"use strict";

const fs = require("node:fs");
const { SourceMap } = require("node:module");
const path = require("node:path");
const { originalPosition } = require("../probes/positions");
const { clip } = require("../transport/protocol");

/** @typedef {{map: SourceMap, file: string, bytes: number}} Loaded */

const MAX_BYTES = 16 * 1024 * 1024; // of one file, and of all the maps that are kept
const MAX_FILES = 1024;
const COMMENT = "//# sourceMappingURL=";

/** @type {Map<string, Loaded | null>} */
const cache = new Map();
let cachedBytes = 0;

/**
 * @param {import("../transport/protocol").RawFrame[]} frames
 * @returns {import("../transport/protocol").Frame[]}
 */
function mapStack(frames) {
  return frames.map(([file, line, name, column]) => {
    // A package's map leads to sources that it seldom ships.
    const loaded = column && file.startsWith("/") && !file.includes("/node_modules/") ? mapOf(file) : null;
    const original = loaded && originalPosition(loaded.map, line, column, loaded.file);
    return original ? [clip(original.file), original.line, name] : [file, line, name];
  });
}

/**
 * A copy, with every stack in it mapped, at any depth.
 * @param {any} value
 * @returns {any}
 */
function mapStacksIn(value) {
  if (Array.isArray(value)) return value.map(mapStacksIn);
  if (typeof value !== "object" || value === null) return value;
  const isStack = (/** @type {string} */ key) => key === "stack" || key === "made" || key === "awaited_by";
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => [key, isStack(key) ? mapStack(inner) : mapStacksIn(inner)]),
  );
}

/** @param {string} file */
function mapOf(file) {
  let loaded = cache.get(file);
  if (loaded === undefined) {
    loaded = load(file);
    if (cache.size >= MAX_FILES || cachedBytes + (loaded?.bytes ?? 0) > MAX_BYTES) {
      cache.clear();
      cachedBytes = 0;
    }
    cache.set(file, loaded);
    cachedBytes += loaded?.bytes ?? 0;
  }
  return loaded;
}

/**
 * @param {string} script
 * @returns {Loaded | null}
 */
function load(script) {
  try {
    const code = readPlainFile(script);
    const comment = code.lastIndexOf(COMMENT);
    if (comment < 0) return null;
    const [url] = code.toString("utf8", comment + COMMENT.length).split(/\s/, 1);
    const inline = url.startsWith("data:");
    const file = inline ? script : path.resolve(path.dirname(script), decodeURIComponent(url));
    const json = inline ? Buffer.from(url.slice(url.indexOf(",") + 1), "base64") : readPlainFile(file);
    const payload = JSON.parse(json.toString());
    const root = payload.sourceRoot ? payload.sourceRoot.replace(/\/?$/, "/") : "";
    const sources = payload.sources.map((/** @type {string} */ source) => root + source);
    return { map: new SourceMap({ ...payload, sources, sourcesContent: [] }), file, bytes: payload.mappings.length };
  } catch {
    return null; // the generated line is still a true one
  }
}

/** @param {string} file */
function readPlainFile(file) {
  const found = fs.statSync(file);
  if (!found.isFile() || found.size > MAX_BYTES) throw new RangeError(`${file} is too large, or not a plain file`);
  return fs.readFileSync(file);
}

module.exports = { mapStack, mapStacksIn };
