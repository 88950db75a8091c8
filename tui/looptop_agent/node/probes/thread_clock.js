// What the kernel tells of one thread: its CPU time, its wait for a CPU, and whether it sleeps in its poll.
"use strict";

const { closeSync, openSync, readlinkSync, readSync } = require("./real_fs");

/** @typedef {{cpu: number, queued: number}} Times milliseconds on a CPU, and waiting for one */

const buffer = Buffer.alloc(64);
const SPACE = 32;
const ZERO = 48;
const EPOLL = /epoll|ep_poll/;

const processUsage = process.cpuUsage.bind(process);
/** @type {typeof processUsage | undefined} from Node 22.19 */
const threadUsage = Reflect.get(process, "threadCpuUsage")?.bind(process);

/** @param {NodeJS.CpuUsage} usage */
const toMs = ({ user, system }) => (user + system) / 1000;
const processCpu = () => toMs(processUsage());
/** @type {ThreadClock | undefined} */
let ownClock;

/** This thread's CPU time. Before Node 22.19 it is read from /proc, and without that the whole process's stands in. */
const ownUsage = () => (threadUsage ? toMs(threadUsage()) : (ownClock?.exactTimes()?.cpu ?? processCpu()));

/** The kernel's number for this thread, or null where there is no /proc. */
function nativeThreadId() {
  try {
    return Number(readlinkSync("/proc/thread-self").split("/").pop());
  } catch {
    return null;
  }
}

/** One of a thread's files in /proc, kept open. */
class TaskFile {
  /** @type {number | null} */
  #fd = null;

  /**
   * @param {number} id
   * @param {string} name
   */
  constructor(id, name) {
    try {
      this.#fd = openSync(`/proc/self/task/${id}/${name}`, "r");
    } catch {
      // What it tells stays unknown.
    }
  }

  /** Fills the buffer, and gives the length. That is 0 without /proc, and once the thread has gone. */
  read() {
    try {
      return this.#fd === null ? 0 : readSync(this.#fd, buffer, 0, buffer.length, 0);
    } catch {
      return 0;
    }
  }

  close() {
    if (this.#fd !== null) closeSync(this.#fd);
    this.#fd = null;
  }
}

class ThreadClock {
  #schedstat;
  /** @type {TaskFile | undefined} */
  #wchan;
  /** @type {TaskFile | undefined} */
  #stat;

  static ofThisThread() {
    ownClock = new ThreadClock(nativeThreadId() ?? process.pid);
    return ownClock;
  }

  /** @param {number} id */
  constructor(id) {
    this.id = id;
    this.#schedstat = new TaskFile(id, "schedstat");
  }

  /** @returns {Times | null} null without /proc, and once the thread has gone */
  times() {
    const size = this.#schedstat.read();
    if (!size) return null;
    let i = 0;
    let cpu = 0;
    let queued = 0;
    for (; i < size && buffer[i] !== SPACE; i++) cpu = cpu * 10 + buffer[i] - ZERO;
    for (i++; i < size && buffer[i] !== SPACE; i++) queued = queued * 10 + buffer[i] - ZERO;
    return { cpu: cpu / 1e6, queued: queued / 1e6 };
  }

  /** Only on the thread itself. Linux brings a running thread's figures up to date when it asks for its usage. */
  exactTimes() {
    processUsage();
    return this.times();
  }

  /** Whether the thread is asleep in epoll. False where the kernel does not tell. */
  isPolling() {
    this.#wchan ??= new TaskFile(this.id, "wchan");
    return EPOLL.test(buffer.toString("latin1", 0, this.#wchan.read()));
  }

  /** Whether it is on a core or waiting for one, and so not asleep in any call. False where the kernel does not tell. */
  isRunnable() {
    this.#stat ??= new TaskFile(this.id, "stat");
    const text = buffer.toString("latin1", 0, this.#stat.read());
    return text.startsWith(") R", text.lastIndexOf(")"));
  }

  close() {
    this.#stat?.close();
    this.#schedstat.close();
    this.#wchan?.close();
  }
}

module.exports = { ThreadClock, nativeThreadId, ownUsage, processCpu };
