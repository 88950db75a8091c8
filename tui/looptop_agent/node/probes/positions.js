// Turns the positions that V8 gives into files and lines that a person can open.
"use strict";

const { pathToFileURL } = require("node:url");

const MINIFIED_COLUMN = 200; // nobody writes a line this long

/** @param {string} file a path, or an ES module's URL */
function toPath(file) {
  if (!file.startsWith("file:///")) return file;
  // By hand, since a sample may have interrupted Node's own parser.
  return decodeURIComponent(file.slice("file://".length).split("?")[0].split("#")[0]);
}

/**
 * Returns the map's entry, or null if it has none for this line. Node would then give the last entry of an earlier
 * line, which is other code.
 * @param {import("node:module").SourceMap} map
 * @param {number} line from 1, although the entry counts from 0
 * @param {number} column
 * @returns {(import("node:module").SourceMapping & {name?: string}) | null}
 */
function entryAt(map, line, column) {
  const entry = /** @type {import("node:module").SourceMapping} */ (map.findEntry(line - 1, column - 1));
  return entry.generatedLine === line - 1 && entry.originalSource !== undefined ? entry : null;
}

/**
 * Null unless the map leads to a file. Lines and columns start at 1.
 * @param {import("node:module").SourceMap} map
 * @param {number} line
 * @param {number} column
 * @param {string} mapFile what the map's sources are relative to
 */
function originalPosition(map, line, column, mapFile) {
  const entry = entryAt(map, line, column);
  if (!entry) return null;
  const source = new URL(entry.originalSource, pathToFileURL(toPath(mapFile)));
  return source.protocol === "file:" ? { file: toPath(source.href), line: entry.originalLine + 1 } : null;
}

module.exports = { MINIFIED_COLUMN, entryAt, originalPosition, toPath };
