// node mix.js SECONDS: a busy loop with no stall. It prints the true share of its time that each kind of work took.
const { pbkdf2Sync } = require("node:crypto");

const text = JSON.stringify(Array.from({ length: 3000 }, (_, id) => ({ id, name: "lamp" })));
const never = new Int32Array(new SharedArrayBuffer(4));

const kinds = {
  compute() {
    let total = 0;
    for (let n = 0; n < 400_000; n++) total += Math.sqrt(n + total);
    return total;
  },
  parse: () => JSON.parse(text),
  derive: () => pbkdf2Sync("a", "b", 2000, 32, "sha256"),
  nap: () => Atomics.wait(never, 0, 0, 1.5),
};

const names = Object.keys(kinds);
const spent = Object.fromEntries(names.map((name) => [name, 0]));
const end = performance.now() + Number(process.argv[2]) * 1000;

function turn() {
  const name = names[Math.floor(Math.random() * names.length)];
  const began = performance.now();
  kinds[name]();
  spent[name] += performance.now() - began;
  if (began < end) return setImmediate(turn);
  const total = Object.values(spent).reduce((sum, ms) => sum + ms);
  console.log(JSON.stringify(Object.fromEntries(names.map((each) => [each, spent[each] / total]))));
}

setTimeout(turn, 300);
