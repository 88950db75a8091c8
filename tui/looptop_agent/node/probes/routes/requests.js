// The requests in flight on this thread, and which of them the running code belongs to.
"use strict";

const { AsyncLocalStorage, executionAsyncId } = require("node:async_hooks");
const { channel } = require("node:diagnostics_channel");
const { Routers } = require("../../frameworks");
const { now } = require("../../transport/protocol");
const { mayUseHooks } = require("../async_hooks_safety");
const { symbolOf } = require("../internals");
const { each } = require("../slices");
const { OpenRequests } = require("./open_requests");
const { Request, forgetRoutes } = require("./request");
const { Spells } = require("./spells");

const STARTS = channel("http.server.request.start");
const FINISHES = channel("http.server.response.finish");
const CONTEXT_AFTER_SPELL_MS = 30;

class Requests {
  /** @type {Requests | null} those of the routes probe, for the waits probe to read */
  static active = null;
  open = new OpenRequests();
  spells = new Spells();
  anySeen = false;
  /** @type {AsyncLocalStorage<Request> & {kResourceStore?: symbol}} the symbol: until Node 24 */
  #storage = new AsyncLocalStorage();
  #inContext = false;
  #mayEnterContext = false;
  #sparesContext = false;
  /** @type {Request | undefined} */
  #latest;
  #latestAsyncId = 0;
  #followedOpen = 0;
  #routers = new Routers(() => this.current());
  #onFollow;
  #onEnd;
  /** @type {symbol | undefined} */
  #frameKey;

  /**
   * @param {(request: Request) => void} onFollow
   * @param {(request: Request, answered: boolean) => void} onEnd
   */
  constructor(onFollow, onEnd) {
    this.#onFollow = onFollow;
    this.#onEnd = onEnd;
    STARTS.subscribe(this.#onStart);
    FINISHES.subscribe(this.#onFinish);
    Requests.active = this;
  }

  /** @param {import("../../transport/detail").Detail} detail */
  configure({ level, wanted }) {
    this.spells.always = level === "full";
    this.#sparesContext = Boolean(this.#storage.kResourceStore) && !wanted.includes("routes");
    this.#mayEnterContext = !this.#storage.kResourceStore || mayUseHooks(level);
    if (!this.#mayEnterContext) this.#leaveContext();
  }

  /** A timer or a pool that an earlier request began still carries that request, so an ended one is ignored. */
  current() {
    if (!this.#followedOpen) return undefined;
    // With no context, a request is known only up to its first await.
    const request = this.#inContext
      ? this.#storage.getStore()
      : executionAsyncId() === this.#latestAsyncId
        ? this.#latest
        : undefined;
    return request?.endedAt === null ? request : undefined;
  }

  /**
   * @param {any} timer
   * @returns {Request | undefined} the one that began it, even if it has ended
   */
  ownerOf(timer) {
    if (this.#storage.kResourceStore) return timer[this.#storage.kResourceStore];
    this.#frameKey ??= symbolOf(timer, "kAsyncContextFrame");
    return this.#frameKey && timer[this.#frameKey]?.get(this.#storage);
  }

  /** @param {any} handle if it is a connection with a request that was not followed, that is added */
  adopt(handle) {
    const response = handle.server && handle._httpMessage;
    // Fastify gives each WebSocket a response, which is never answered.
    if (!response?.req || response.req.upgrade || this.open.find(handle, response)) return;
    this.anySeen = true;
    this.open.add(new Request(response.req, response, handle, now(), false));
  }

  /**
   * Visits those in flight, and ends those whose client has left. A listener for that could exceed the app's limit.
   * @param {(request: Request) => void} visit
   */
  *walk(visit) {
    yield* each(this.open.list(), (request) => {
      if (request.endedAt !== null) return;
      if (request.abandoned) this.end(request, false);
      else visit(request);
    });
  }

  /**
   * @param {Request} request
   * @param {boolean} answered
   */
  end(request, answered) {
    this.open.delete(request);
    if (request.followed) this.#followedOpen--;
    request.end(now());
    this.#onEnd(request, answered);
  }

  /** @param {number} at */
  onBeat(at) {
    this.spells.onBeat(at);
    if (!this.#inContext || this.spells.following) return;
    if (!this.#followedOpen || at - Number(this.#latest?.began) > CONTEXT_AFTER_SPELL_MS) this.#leaveContext();
  }

  stop() {
    STARTS.unsubscribe(this.#onStart);
    FINISHES.unsubscribe(this.#onFinish);
    Requests.active = null;
    this.#leaveContext();
    this.#routers.stop();
    for (const request of this.open.list()) request.end(now());
    forgetRoutes();
  }

  #leaveContext() {
    this.#inContext = false;
    this.#storage.disable();
  }

  #onStart = (/** @type {any} */ message) => {
    try {
      if (this.spells.admit()) this.#follow(message);
    } catch {
      // Node would throw it into the app.
    }
  };

  #onFinish = (/** @type {any} */ message) => {
    try {
      const request = this.open.size ? this.open.find(message.socket, message.response) : undefined;
      if (request) this.end(request, true);
    } catch {
      // Node would throw it into the app.
    }
  };

  /** @param {any} message */
  #follow({ request: incoming, response, socket, server }) {
    this.#routers.meet(server);
    const request = new Request(incoming, response, socket, now(), true);
    this.open.add(request);
    this.#followedOpen++;
    this.#latest = request;
    this.#latestAsyncId = executionAsyncId();
    this.anySeen = true;
    this.#onFollow(request);
    if (!this.#mayEnterContext || (this.#sparesContext && !this.#inContext && !this.spells.needsContext)) return;
    this.#inContext = true;
    this.#storage.enterWith(request);
    // From Node 24, a body's events come in the context of the connection.
    if (!this.#storage.kResourceStore && request.method !== "GET") {
      incoming.prependListener("end", () => this.#inContext && this.#storage.enterWith(request));
    }
  }
}

/** @returns {any[]} the handles that are not unref'd */
const activeHandles = () => /** @type {any} */ (process)._getActiveHandles();

module.exports = { Requests, activeHandles };
