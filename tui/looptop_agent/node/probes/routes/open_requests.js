// The set of requests in flight. A Map would do, but one that changes this often keeps what it held from being
// collected young, which cost an Express server a quarter of its throughput.
"use strict";

/** @typedef {import("./request").Request} Request */

class OpenRequests {
  /** @type {Request[]} in no order */
  #all = [];
  /** @type {WeakMap<object, Request[]>} */
  #bySocket = new WeakMap();

  get size() {
    return this.#all.length;
  }

  /** A copy. */
  list() {
    return this.#all.slice();
  }

  /** @param {Request} request */
  add(request) {
    request.place = this.#all.push(request) - 1;
    const neighbours = this.#bySocket.get(request.socket);
    if (neighbours) neighbours.push(request);
    else this.#bySocket.set(request.socket, [request]);
  }

  /**
   * @param {object} socket
   * @param {object} response
   */
  find(socket, response) {
    return this.#bySocket.get(socket)?.find((request) => request.response === response);
  }

  /** @param {Request} request */
  delete(request) {
    const last = /** @type {Request} */ (this.#all.pop());
    if (last !== request) {
      last.place = request.place;
      this.#all[last.place] = last;
    }
    const neighbours = this.#bySocket.get(request.socket) ?? [];
    if (neighbours[0] === request) neighbours.shift();
    else neighbours.splice(neighbours.indexOf(request), 1);
  }
}

module.exports = { OpenRequests };
