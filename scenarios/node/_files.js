// Files to read. They are made before the run's clock starts.
const { execFile } = require("node:child_process");
const { promisify } = require("node:util");

/** @param {number} mb */
const sizes = (mb) => [mb / 100, mb / 10, mb];

/** @type {Scenario} */
const jsonDocuments = (lab, { mb }) => lab.pool.run(writeRecords, lab.folder, sizes(mb), "[", ",", "]");

/** @type {Scenario} */
const jsonLines = (lab, { mb }) => lab.pool.run(writeRecords, lab.folder, sizes(mb), "", "\n", "\n");

/**
 * A named pipe that gives 10 MB a second, as a network disk might. A real file would come from the cache.
 * @type {Scenario}
 */
async function slowFile(lab, { mb }) {
  await promisify(execFile)("mkfifo", [`${lab.folder}/slow`]);
  lab.pool.run(trickle, `${lab.folder}/slow`, mb).catch(() => {}); // the reader's error is the one to show
}

/** @type {(folder: string, sizes: number[], opening: string, between: string, closing: string) => void} */
function writeRecords(folder, sizes, opening, between, closing) {
  const { writeFileSync } = require("node:fs");
  const record = JSON.stringify({ sensor: "roof", readings: Array.from({ length: 50 }, (_, n) => Math.sqrt(n + 0.5)) });
  for (const size of sizes) {
    const rest = Math.floor((size * 1e6) / record.length) * (record.length + 1);
    writeFileSync(`${folder}/${size}`, opening + record);
    writeFileSync(`${folder}/${size}`, Buffer.alloc(rest, between + record), { flag: "a" });
    writeFileSync(`${folder}/${size}`, closing, { flag: "a" });
  }
}

/** @type {(path: string, mb: number) => void} */
function trickle(path, mb) {
  const { closeSync, openSync, writeFileSync } = require("node:fs");
  const pipe = openSync(path, "w");
  for (let block = 0; block < mb * 10; block++) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    writeFileSync(pipe, Buffer.alloc(100_000));
  }
  closeSync(pipe);
}

module.exports = { jsonDocuments, jsonLines, sizes, slowFile };
