const { open } = require("node:fs/promises");
const { jsonLines, sizes } = require("./_files");

const TITLE = "The same records, line by line";
const WATCH = "Lag stays flat at any size, since the loop gets a turn between blocks of lines.";
const ROLE = "fix";
const PARTNER = "json-parse";
const PARAMETERS = { mb: [1, 100, 200] };

/** @type {Scenario} */
async function run(lab, { mb }) {
  let records = 0;
  for (const size of sizes(mb)) {
    const file = await open(`${lab.folder}/${size}`);
    const stop = lab.stopwatch(`${size} MB`);
    for await (const line of file.readLines()) {
      if (JSON.parse(line)) records++;
    }
    stop();
  }
  return records;
}

module.exports = { prepare: jsonLines, run };
