// Koa, with @koa/router or koa-router. Nothing leads from a request to its context, so it is noted as it is made.
"use strict";

const { observeCalls } = require("../probes/observe_calls");
const { segments, taken } = require("./matching");

/**
 * The route that a request is on its way to, while middleware such as a body parser has it.
 * @param {import("../probes/routes/request").Request} request
 */
function predict(request) {
  const layers = request.koaContext.app.middleware.flatMap((/** @type {any} */ each) => each.router?.stack ?? []);
  const path = segments(request.path());
  for (const layer of layers) {
    const count = layer.methods.includes(request.method) ? taken(layer.path, path) : -1;
    if (count === path.length) return layer.path;
    if (Number.isNaN(count)) break;
  }
  return layers.length ? null : undefined;
}

/** @type {import("./index").Framework} */
module.exports = {
  file: "/koa/lib/application.js",

  observe: (wrappers, Application, current) =>
    observeCalls(wrappers, [Application.prototype], "createContext", (context, _app, [incoming]) => {
      const request = current();
      if (request && request.incoming === incoming) request.koaContext = context;
    }),

  template(request) {
    const { koaContext: context, method } = request;
    if (!context) return undefined;
    if (!Array.isArray(context.matched)) return predict(request);
    // While a router's own middleware runs, _matchedRoute is that middleware's pattern.
    const layers = context.matched.filter((/** @type {any} */ layer) => layer.methods.includes(method));
    const layer = layers.find((/** @type {any} */ { path }) => path === context._matchedRoute) ?? layers[0];
    return layer ? String(layer.path) : null;
  },
};
