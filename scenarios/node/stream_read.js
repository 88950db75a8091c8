const fs = require("node:fs");
const { slowFile } = require("./_files");

const TITLE = "The same file, as a stream";
const WATCH = "The file is just as slow, but the loop is free while each block is on its way.";
const ROLE = "fix";
const PARTNER = "sync-read";
const PARAMETERS = { mb: [1, 12, 100] };

/** @type {Scenario} */
async function run(lab) {
  // The file is a pipe: 10 MB a second.
  const file = fs.createReadStream(`${lab.folder}/slow`);
  let size = 0;
  for await (const block of file) size += block.length;
  return size;
}

module.exports = { prepare: slowFile, run };
