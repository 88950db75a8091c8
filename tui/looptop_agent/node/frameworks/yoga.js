// GraphQL Yoga. Its executor is an ES module with no hooks, so the resolvers of the schema's root fields are wrapped.
"use strict";

const { isPromise } = require("node:util").types;
const { failed, quietly } = require("../failures");
const { requireMethods } = require("../probes/libraries");
const { observeCalls } = require("../probes/observe_calls");
const { isFailure, noteOperation } = require("./graphql_operations");

const TYPES = { name: "graphql-js", files: ["/graphql/type/definition.js", "/graphql/type/definition.mjs"] };
// Root types are recognized by name, since a type does not say that it is one. Wrapping another by mistake is harmless.
const ROOT_NAMES = ["query", "mutation"];
const MAX_RESOLVERS = 2000; // an app may build schemas without end

/**
 * @param {import("./index").Routers} routers
 * @returns {import("../probes/wrappers").Apply}
 */
function aroundResolver(routers) {
  /** @type {WeakMap<object, import("./graphql_operations").Operation | undefined>} by an execution's own variables */
  const operations = new WeakMap();
  /** @param {any[]} args */
  function operationOf([, , context, info]) {
    if (!info?.path || info.path.prev) return undefined;
    const { schema, parentType: rootType, operation, fragments, variableValues } = info;
    if (!operations.has(variableValues)) {
      const fragment = (/** @type {string} */ name) => fragments[name];
      const { selectionSet } = operation;
      operations.set(variableValues, noteOperation(routers, { schema, rootType, selectionSet, fragment, context }));
    }
    return operations.get(variableValues);
  }
  return (resolve, self, args) => {
    /** @type {import("./graphql_operations").Operation | undefined} */
    let operation;
    try {
      operation = operationOf(args);
    } catch (error) {
      failed.routes = error;
    }
    const onError = (/** @type {unknown} */ error) =>
      quietly(() => {
        if (operation && isFailure(error)) operation.hasFailed = true;
      }, "routes");
    try {
      const result = Reflect.apply(resolve, self, args);
      // Any other thenable, such as a query builder, might run its query once more.
      if (operation && isPromise(result) && Object.getPrototypeOf(result) === Promise.prototype) result.catch(onError);
      return result;
    } catch (error) {
      onError(error);
      throw error;
    }
  };
}

/** @type {import("./index").Framework} */
module.exports = {
  observe(_executor, routers) {
    const around = aroundResolver(routers);
    const seen = new WeakSet();
    let resolvers = 0;
    // Nothing lists the schemas, but the executor asks a type for its fields just before it resolves one.
    routers.libraries.whenLoaded(TYPES, ({ GraphQLObjectType }) => {
      requireMethods(GraphQLObjectType.prototype, "getFields");
      observeCalls(routers.wrappers, [GraphQLObjectType.prototype], "getFields", (fields, type) => {
        if (seen.has(type)) return;
        seen.add(type);
        if (!ROOT_NAMES.some((name) => type.name.toLowerCase().includes(name))) return;
        for (const field of Object.values(fields)) {
          if (field.resolve && resolvers++ < MAX_RESOLVERS) routers.wrappers.proxy(field, "resolve", around);
        }
      });
    });
  },
};
