// How old a timer or a handle is. Node numbers them in order, so a number tells between which censuses it was made.
"use strict";

const { now } = require("../../transport/protocol");
const { nextAsyncId } = require("../internals");

const MAX_MARKS = 600;

const mark = () => ({ at: now(), id: nextAsyncId() });

class Ages {
  #first = mark();
  #marks = [this.#first];
  /** @type {WeakMap<object, number>} for the oldest of each group, which may outlive its mark */
  #seen = new WeakMap();

  /** As a census begins. */
  mark() {
    if (this.#marks.push(mark()) > MAX_MARKS) this.#marks.splice(1, 1);
  }

  /** @param {number} id */
  isFromBefore(id) {
    return id < this.#first.id;
  }

  /**
   * It is too low by up to the time between two censuses.
   * @param {object} thing
   * @param {number} id its async id
   */
  of(thing, id) {
    const seen = this.#seen.get(thing) ?? this.#marks.find((mark) => mark.id > id)?.at ?? now();
    this.#seen.set(thing, seen);
    return now() - seen;
  }
}

module.exports = { Ages };
