// One file that a compiler or a bundler wrote, and what its source map tells of it. Lines and columns start at 1.
"use strict";

const fs = require("node:fs");
const { SourceMap } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { entryAt, toPath } = require("../probes/positions");
const { nameInSource, placeOfName } = require("./function_names");

const MAX_MB = 16;
const MAX_BYTES = MAX_MB * 1024 * 1024; // of one file, and of all the mappings that are kept
const TEXT_WEIGHT = 0.25; // text takes far less memory than mappings of the same length do, once they are parsed
const COMMENT = "//# sourceMappingURL=";
// These give a source's path from the project's root, after the project's name, and do not say where that root is.
const FROM_ROOT = /^(?:webpack:\/\/(?:@[^/]+\/)?[^/]*|turbopack:\/\/\/\[project\])\/([^?]+)/;
const LINE_END = /\r\n|[\n\r\u2028\u2029]/;

/** Its message follows "because", and ends with the next step. */
class UnreadableMap extends Error {}

class BuiltFile {
  /** Roughly what it costs to keep. */
  bytes = 0;
  #map;
  #mapFile;
  #lines;
  /** @type {Map<string, string | string[]>} the text of the app's own sources, by source; split once it is needed */
  #texts = new Map();
  /** @type {Map<string, string | null>} by source */
  #files = new Map();

  /**
   * @param {string} script
   * @returns {BuiltFile | null} null if it names no map
   */
  static read(script) {
    const tail = readEnd(script);
    const comment = tail.lastIndexOf(COMMENT);
    const [url, after] = comment < 0 ? [] : tail.toString("utf8", comment + COMMENT.length).split(/\s+/, 2);
    // If code follows the comment, it is only text in a string, or belongs to a file that was bundled into this one.
    if (!url || (after && !after.startsWith("//")) || /["'`]/.test(url)) return null;
    const isInline = url.startsWith("data:");
    try {
      const mapFile = isInline ? script : toPath(new URL(url, pathToFileURL(script)).href);
      const json = isInline ? Buffer.from(url.slice(url.indexOf(",") + 1), "base64") : readMap(mapFile);
      const isWhole = tail.length < MAX_BYTES;
      return new BuiltFile(JSON.parse(json.toString()), mapFile, isWhole ? tail.toString("utf8", 0, comment) : "");
    } catch (error) {
      if (error instanceof UnreadableMap) throw error;
      throw new UnreadableMap("its source map is not a valid one. Build it again");
    }
  }

  /**
   * @param {any} payload an indexed map has `sections`, each with a map of its own
   * @param {string} mapFile
   * @param {string} code
   */
  constructor(payload, mapFile, code) {
    const { sections } = payload;
    const parts = sections?.map((/** @type {any} */ { offset, map }) => ({ offset, map: this.#takeIn(map) }));
    this.#map = new SourceMap(parts ? { version: 3, sections: parts } : this.#takeIn(payload));
    this.#mapFile = mapFile;
    this.#lines = code.split(LINE_END);
    this.bytes += code.length * TEXT_WEIGHT;
  }

  /**
   * @param {number} line
   * @param {number} column
   * @returns {{file: string, line: number} | null} null unless the map leads to a file
   */
  originalPosition(line, column) {
    // A minifier may put a function where it is called: `function(){…}(order)`. The map counts that parenthesis as the
    // function's end, but its arguments are still the caller's.
    const isInlinedCall = this.#lines[line - 1]?.startsWith("}(", column - 2);
    const entry = (isInlinedCall && this.#exactEntry(line, column + 1)) || entryAt(this.#map, line, column);
    const file = entry && this.#fileOf(entry.originalSource);
    return file ? { file, line: entry.originalLine + 1 } : null;
  }

  /**
   * Whether the build added the code there, as a bundler's loader or a compiler's helpers.
   * @param {number} line
   * @param {number} column
   */
  isGenerated(line, column) {
    return !entryAt(this.#map, line, column);
  }

  /**
   * The name that a function has in its source, where the map tells it.
   * @param {string} builtName as V8 gives it
   * @param {number} line where the function begins
   * @param {number} column
   */
  functionName(builtName, line, column) {
    const ownName = builtName.slice(builtName.lastIndexOf(".") + 1);
    const nameAt = placeOfName(this.#lines[line - 1] ?? "", column - 1, ownName);
    const name = (nameAt >= 0 && this.#exactEntry(line, nameAt + 1)?.name) || this.#nameAtStart(line, column);
    return name === ownName ? builtName : name;
  }

  /**
   * A minifier drops the name of a function that is used once, and the map then has none. Its source still does.
   * @param {number} line
   * @param {number} column
   */
  #nameAtStart(line, column) {
    const entry = this.#exactEntry(line, column);
    const text = entry && this.#texts.get(entry.originalSource);
    if (!text) return undefined;
    const lines = typeof text === "string" ? text.split(LINE_END) : text;
    this.#texts.set(entry.originalSource, lines);
    return nameInSource(lines[entry.originalLine] ?? "", entry.originalColumn);
  }

  /**
   * @param {number} line
   * @param {number} column
   */
  #exactEntry(line, column) {
    const entry = entryAt(this.#map, line, column);
    return entry?.generatedColumn === column - 1 ? entry : null;
  }

  /**
   * Keeps the sources' text here, and returns the map without it, since Node's SourceMap would copy all of it.
   * @param {any} map
   */
  #takeIn({ sourceRoot, sources, sourcesContent, names, mappings }) {
    const root = sourceRoot ? sourceRoot.replace(/\/?$/, "/") : "";
    /** @type {string[]} */
    const whole = sources.map((/** @type {string} */ source) => root + source);
    for (const [index, source] of whole.entries()) {
      const text = source.includes("node_modules/") ? null : sourcesContent?.[index];
      if (typeof text !== "string") continue;
      this.#texts.set(source, text);
      this.bytes += text.length * TEXT_WEIGHT;
    }
    this.bytes += mappings.length;
    return /** @type {any} */ ({ version: 3, sources: whole, names, mappings });
  }

  /** @param {string} source */
  #fileOf(source) {
    if (!this.#files.has(source)) this.#files.set(source, findSource(source, this.#mapFile));
    return this.#files.get(source);
  }
}

/**
 * @param {string} source as a map gives it
 * @param {string} mapFile
 */
function findSource(source, mapFile) {
  try {
    const [, fromRoot] = FROM_ROOT.exec(source) ?? [];
    if (!fromRoot) {
      const url = new URL(source, pathToFileURL(mapFile));
      return url.protocol === "file:" ? toPath(url.href) : null;
    }
    for (let folder = path.dirname(mapFile); folder !== "/"; folder = path.dirname(folder)) {
      if (fs.existsSync(path.join(folder, fromRoot))) return path.join(folder, fromRoot);
    }
    return null;
  } catch {
    return null; // it is no URL
  }
}

/**
 * The whole of a file, or the end of a huge one, which is where its map is named.
 * @param {string} file
 */
function readEnd(file) {
  const fd = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK); // it may be a pipe by now
  try {
    const { size } = fs.fstatSync(fd);
    const bytes = Buffer.allocUnsafe(Math.min(size, MAX_BYTES));
    return bytes.subarray(0, fs.readSync(fd, bytes, 0, bytes.length, size - bytes.length));
  } finally {
    fs.closeSync(fd);
  }
}

/** @param {string} file */
function readMap(file) {
  let size;
  try {
    size = fs.statSync(file).size;
    if (size <= MAX_BYTES) return readEnd(file);
  } catch (error) {
    const { code } = /** @type {NodeJS.ErrnoException} */ (error);
    if (code === "ENOENT") throw new UnreadableMap("its source map is missing. Deploy the .map files with the build");
    throw new UnreadableMap(`its source map cannot be opened (${code}). Let the app's user read it`);
  }
  throw new UnreadableMap(`its source map is over ${MAX_MB} MB. Build it without the sources' content, or in parts`);
}

module.exports = { BuiltFile, MAX_BYTES, UnreadableMap };
