// Turns what the agent observes into lines, and keeps the recent ones.
// All readers share this one history and each holds only its place in it, so a slow reader costs no memory.
"use strict";

const { now, round } = require("../protocol");

/** @typedef {import("../protocol").Message} Message */
/** @typedef {{chunks: number, messages: number}} Place how many of each come before this point */

const HISTORY_BYTES = 512 * 1024;
const CHUNK_OVERHEAD_BYTES = 160;
const LATECOMER_MS = 60_000;
const MAX_LOOPS = 512;

/** @param {Message} message */
const encode = (message) => `${JSON.stringify(message)}\n`;

class Outbox {
  /** @type {Place} */
  end = { chunks: 0, messages: 0 };
  /** @type {Message[]} */
  #pending = [];
  /** @type {Map<number, {message: Message, until: number}>} */
  #openBatches = new Map();
  /** @type {{at: number, messagesBefore: number, text: string}[]} */
  #chunks = [];
  #bytes = 0;
  /** @type {Map<number, Message>} */
  #loops = new Map();

  /** @param {Message} message */
  put(message) {
    this.#openBatches.delete(message.loop); // a loop's messages stay in order
    this.#pending.push(message);
  }

  /**
   * @param {number} loop
   * @param {number} since
   * @param {number} at
   * @param {number} idle
   * @param {boolean} running
   */
  putBeat(loop, since, at, idle, running) {
    let batch = this.#openBatches.get(loop);
    if (!batch || batch.until !== since) {
      batch = { message: { type: "beats", loop, since: round(since), beats: [] }, until: since };
      this.put(batch.message);
      this.#openBatches.set(loop, batch);
    }
    batch.until = at;
    if (at > since) batch.message.beats.push([round(round(at) - round(since)), round(idle)]);
    if (!running) batch.message.running = false;
  }

  /** Move what is pending into the history. */
  seal() {
    const messages = this.#pending.splice(0);
    this.#openBatches.clear();
    if (!messages.length) return;
    for (const message of messages) if (message.type === "loop") this.#learnLoop(message);
    const text = messages.map(encode).join("");
    this.#chunks.push({ at: now(), messagesBefore: this.end.messages, text });
    this.end = { chunks: this.end.chunks + 1, messages: this.end.messages + messages.length };
    this.#bytes += text.length + CHUNK_OVERHEAD_BYTES;
    while (this.#bytes > HISTORY_BYTES && this.#chunks.length > 1) {
      this.#bytes -= this.#chunks[0].text.length + CHUNK_OVERHEAD_BYTES;
      this.#chunks.shift();
    }
  }

  forget() {
    this.seal();
    this.#chunks = [];
    this.#bytes = 0;
    this.#loops.clear();
  }

  /** @returns {[string, Place]} */
  startForLatecomer() {
    const oldest = now() - LATECOMER_MS;
    const first = this.#chunks.findIndex((chunk) => chunk.at >= oldest);
    return [this.#introduceLoops(), this.#placeOf(first < 0 ? this.#chunks.length : first)];
  }

  /**
   * Some whole lines, and the place after them.
   * @param {Place} place one before the end
   * @returns {[string, Place]}
   */
  readFrom(place) {
    const index = this.#chunks.length - (this.end.chunks - place.chunks);
    if (index >= 0) return [this.#chunks[index].text, this.#placeOf(index + 1)];
    const oldest = this.#placeOf(0);
    return [encode({ type: "dropped", count: oldest.messages - place.messages }) + this.#introduceLoops(), oldest];
  }

  /** @param {number} index */
  #placeOf(index) {
    const chunk = this.#chunks[index];
    return chunk ? { chunks: this.end.chunks - this.#chunks.length + index, messages: chunk.messagesBefore } : this.end;
  }

  #introduceLoops() {
    return Array.from(this.#loops.values(), encode).join("");
  }

  /** @param {Message} description */
  #learnLoop(description) {
    this.#loops.set(description.loop, description);
    // The first is the main thread, which outlives any number of Workers.
    const [, oldestWorker] = this.#loops.keys();
    if (this.#loops.size > MAX_LOOPS) this.#loops.delete(oldestWorker);
  }
}

module.exports = { Outbox, encode };
