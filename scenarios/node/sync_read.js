const fs = require("node:fs");
const { slowFile } = require("./_files");

const TITLE = "Reading a slow file on the loop";
const WATCH = "The loop does nothing but wait for the file, and nobody else gets a turn.";
const ROLE = "problem";
const PARTNER = "stream-read";
const PARAMETERS = { mb: [1, 12, 100] };

/** @type {Scenario} */
async function run(lab) {
  // The file is a pipe: 10 MB a second.
  const data = fs.readFileSync(`${lab.folder}/slow`);
  return data.length;
}

module.exports = { prepare: slowFile, run };
