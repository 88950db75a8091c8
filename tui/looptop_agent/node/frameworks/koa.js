// Koa, with @koa/router or koa-router. Nothing leads from a request to its context, so it is noted as it is made.
"use strict";

const { observeCalls } = require("../probes/observe_calls");

/** @type {import("./index").Framework} */
module.exports = {
  file: "/koa/lib/application.js",

  observe: (wrappers, Application, current) =>
    observeCalls(wrappers, [Application.prototype], "createContext", (context, _app, [incoming]) => {
      const request = current();
      if (request && request.incoming === incoming) request.koaContext = context;
    }),

  template({ koaContext: context, method }) {
    if (!Array.isArray(context?.matched)) return undefined;
    // While a router's own middleware runs, _matchedRoute is that middleware's pattern.
    const layers = context.matched.filter((/** @type {any} */ layer) => layer.methods.includes(method));
    const layer = layers.find((/** @type {any} */ { path }) => path === context._matchedRoute) ?? layers[0];
    return layer ? String(layer.path) : null;
  },
};
