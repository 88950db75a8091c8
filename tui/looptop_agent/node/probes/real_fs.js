// The file calls that the agent makes on a watched thread, as they were before it or the app wrapped them.
"use strict";

const { closeSync, constants, fstatSync, openSync, readlinkSync, readSync } = require("node:fs");

module.exports = { closeSync, constants, fstatSync, openSync, readlinkSync, readSync };
