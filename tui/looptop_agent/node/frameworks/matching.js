// Matches a path against a plain template, with no regular expression and none of the router's own code.
"use strict";

const NAME_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$";

/** @param {string} path */
const segments = (path) => path.split("/").filter(Boolean);

/**
 * How many of the path's segments the template takes: -1 if it does not match, and NaN if that cannot be told.
 * @param {unknown} template
 * @param {string[]} path
 */
function taken(template, path) {
  if (typeof template !== "string") return Number.NaN;
  const parts = segments(template);
  for (const [index, part] of parts.entries()) {
    if ([..."*?+({\\"].some((mark) => part.includes(mark)) || part.lastIndexOf(":") > 0) return Number.NaN;
    if (part[0] === ":" && ![...part.slice(1)].every((letter) => NAME_LETTERS.includes(letter))) return Number.NaN;
    if (index >= path.length || (part[0] !== ":" && part.toLowerCase() !== path[index].toLowerCase())) return -1;
  }
  return parts.length;
}

module.exports = { segments, taken };
