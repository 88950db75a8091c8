// What a scenario is given to work with.
"use strict";

const { Worker } = require("node:worker_threads");
const { clip } = require("./protocol");

const WORK_MS = 1400;
const MAX_LINES = 100;

class Lab {
  /** One worker thread, already started. */
  pool = new Pool();
  /** How many turns of a loop over Math.sqrt this machine does in a millisecond. Measured once. */
  stepsPerMs = 0;
  /** @type {string[]} */
  #output = [];
  #measured = this.pool.run(measureStepsPerMs).catch(() => 0);

  /** About 1.4 s of work. */
  get steps() {
    return this.stepsPerMs * WORK_MS;
  }

  /**
   * Add a line of text to the run's output.
   * @param {unknown} line
   */
  emit(line) {
    if (this.#output.length < MAX_LINES) this.#output.push(clip(line));
  }

  takeOutput() {
    return this.#output.splice(0);
  }

  async ready() {
    this.stepsPerMs ||= (await this.#measured) || (await this.pool.run(measureStepsPerMs));
    await this.pool.run(() => {}); // starts another worker, if the last scenario ended this one
  }

  close() {
    this.pool.close();
  }
}

class Pool {
  /** @type {Worker | null} */
  #worker = null;
  /** @type {{resolve: (result: any) => void, reject: (error: unknown) => void}[]} */
  #jobs = [];

  /**
   * Call a function in the worker. It is sent as text, so it may use only its arguments, globals and require.
   * @template {unknown[]} Args
   * @template Result
   * @param {(...args: Args) => Result} job
   * @param {Args} args
   * @returns {Promise<Awaited<Result>>}
   */
  run(job, ...args) {
    return new Promise((resolve, reject) => {
      this.#worker ??= this.#start();
      this.#worker.postMessage({ source: String(job), args });
      this.#jobs.push({ resolve, reject });
    });
  }

  close() {
    this.#worker?.terminate();
  }

  #start() {
    // With no environment it has no agent, so its work is not shown as a stall.
    const worker = new Worker(`(${serveJobs})()`, { eval: true, execArgv: [], env: {} });
    /** @type {unknown} */
    let failure = new Error("The worker ended.");
    worker.on("message", (result) => this.#jobs.shift()?.resolve(result));
    worker.on("error", (error) => {
      failure = error;
    });
    worker.on("exit", () => {
      this.#worker = null;
      for (const job of this.#jobs.splice(0)) job.reject(failure);
    });
    worker.unref();
    return worker;
  }
}

/** In the worker: one job after another, so that results come in order. */
function serveJobs() {
  const { parentPort } = require("node:worker_threads");
  const { runInThisContext } = require("node:vm");
  let queue = Promise.resolve();
  parentPort?.on("message", ({ source, args }) => {
    queue = queue.then(async () => parentPort?.postMessage(await runInThisContext(`(${source})`)(...args)));
  });
}

/** The best of several trials, since the machine is busy starting the dashboard. */
function measureStepsPerMs() {
  const steps = 2_000_000;
  let bestMs = Infinity;
  let total = 0;
  for (let trial = 0; trial < 30; trial++) {
    const began = performance.now();
    for (let n = 0; n < steps; n++) total += Math.floor(Math.sqrt(n));
    bestMs = Math.min(bestMs, performance.now() - began);
  }
  return total && Math.round(steps / bestMs); // the sum is used, or the compiler could drop the work
}

module.exports = { Lab };
