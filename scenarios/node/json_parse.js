const { readFile } = require("node:fs/promises");
const { jsonDocuments, sizes } = require("./_files");

const TITLE = "Big JSON in one call";
const WATCH = "Three documents, each ten times the last: lag grows with the size.";
const ROLE = "problem";
const PARTNER = "json-lines";
const PARAMETERS = { mb: [1, 100, 200] };

/** @type {Scenario} */
async function run(lab, { mb }) {
  let records = 0;
  for (const size of sizes(mb)) {
    const data = await readFile(`${lab.folder}/${size}`);
    const stop = lab.stopwatch(`${size} MB`);
    records += JSON.parse(data.toString()).length;
    stop();
  }
  return records;
}

module.exports = { prepare: jsonDocuments, run };
