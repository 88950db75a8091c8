// Names an HTTP request after the GraphQL operation that it carries. graphql.js and yoga.js tell of each operation.
"use strict";

const { isProxy } = require("node:util").types;

/** @typedef {import("./index").Request} Request */
/** @typedef {{route: string, hasBegun: boolean, hasFailed: boolean}} Operation it may be named before it begins */
/**
 * @typedef {object} Execution
 * @property {any} schema
 * @property {any} rootType
 * @property {any} selectionSet the operation's
 * @property {(name: string) => any} fragment
 * @property {unknown} [context] what the resolvers are given
 */

const MAX_FIELDS = 4;
const META_FIELDS = ["__schema", "__type"];
const OPERATION_IN_URL = ["query=", "extensions=", "documentId="];
const FIRST_SERVER_ERROR = 500;
const FOLLOW_ALL_MS = 60_000;

/**
 * Only names that the schema has are kept, so none is of the client's making.
 * @param {Execution} execution
 */
function describe({ schema, rootType, selectionSet, fragment }) {
  const inSchema = rootType.getFields();
  const fields = new Set();
  const sets = new Set([selectionSet]); // those of fragments are added as the loop meets them
  for (const { selections } of sets) {
    for (const { kind, name, selectionSet: inner } of selections) {
      if (kind !== "Field") sets.add(inner ?? fragment(name.value)?.selectionSet ?? selectionSet);
      else if (Object.hasOwn(inSchema, name.value) || META_FIELDS.includes(name.value)) fields.add(name.value);
    }
  }
  const kind =
    rootType === schema.getQueryType() ? "query" : rootType === schema.getMutationType() ? "mutation" : "subscription";
  const names = [...fields].sort();
  const shown = names.length > MAX_FIELDS ? [...names.slice(0, MAX_FIELDS), "…"] : names;
  // Copied, since a slice of the query's text would keep all of it in memory.
  return `${kind} ${Buffer.from(shown.join(",") || "__typename").toString()}`;
}

/**
 * Reads a property of one of the app's objects, without running any of the app's code.
 * @param {unknown} object
 * @param {string} key
 * @returns {any}
 */
function plainValue(object, key) {
  if (typeof object !== "object" || object === null || isProxy(object)) return undefined;
  const own = Reflect.getOwnPropertyDescriptor(object, key);
  return own ? own.value : plainValue(Object.getPrototypeOf(object), key);
}

/** @param {Execution} execution Yoga gives its resolvers Node's request, or that of the framework around it */
function incomingOf({ context }) {
  const given = plainValue(context, "req");
  return plainValue(given, "raw") ?? given;
}

/**
 * Apollo's own server and Express leave the parsed body on the request. Several requests may have the same one.
 * @param {Request} request
 * @param {Execution} execution
 */
function hasInBody(request, { selectionSet: { loc } }) {
  const body = plainValue(request.incoming, "body");
  const text = plainValue(body, "query");
  if (!loc || text !== loc.source.body) return false;
  // A text may hold several operations. This one's name is between the end of the one before and its own brace.
  const heading = text.slice(text.lastIndexOf("}", loc.start) + 1, loc.start);
  return heading.includes(plainValue(body, "operationName") ?? "");
}

/**
 * The requests that may be the one which carries this operation. By now its body has been awaited, so the running
 * request is known only if it is followed.
 * @param {import("./index").Routers} routers
 * @param {Execution} execution
 */
function possibleCarriers(routers, execution) {
  const current = routers.current();
  const incoming = incomingOf(execution);
  if (current) {
    // Only following could match this operation to its request. So follow all for a while, or those that are not
    // followed would get no name, and the route's count would be too low.
    const needsFollowing = current.incoming !== incoming && !hasInBody(current, execution);
    if (needsFollowing && !current.operation && mayCarry(current)) routers.followAllFor(FOLLOW_ALL_MS);
    return [current];
  }
  const exact = incoming ? routers.filterOpen((request) => request.incoming === incoming) : [];
  if (exact.length) return exact;
  return routers.filterOpen((each) => !each.followed && !each.operation?.hasBegun && hasInBody(each, execution));
}

/** @param {Request} request a page that runs a query to render itself keeps its own route */
const mayCarry = (request) => request.method === "POST" || OPERATION_IN_URL.some((part) => request.urlHas(part));

/**
 * A request keeps the name of its first operation, in a batch too.
 * @param {import("./index").Routers} routers
 * @param {Execution} execution
 * @returns {Operation | undefined} nothing if no request carries it, as over a WebSocket
 */
function noteOperation(routers, execution) {
  const carriers = possibleCarriers(routers, execution).filter(mayCarry);
  if (!carriers.length) return undefined;
  const route = carriers[0].operation?.route ?? routers.names.of("GRAPHQL", describe(execution));
  for (const request of carriers) request.operation ??= { route, hasBegun: false, hasFailed: false };
  // Several carriers have the same text, so the name is right for each. The outcome goes to the one that came first.
  const { operation } = carriers.reduce((first, each) => (each.began < first.began ? each : first));
  return Object.assign(/** @type {Operation} */ (operation), { hasBegun: true });
}

/**
 * A GraphQLError, or an error with a status of 4xx, is how a resolver refuses on purpose.
 * @param {any} error what the resolver of a root field threw
 */
const isFailure = (error) =>
  error?.[Symbol.toStringTag] !== "GraphQLError" &&
  !((plainValue(error, "status") ?? plainValue(error, "statusCode")) < FIRST_SERVER_ERROR);

module.exports = { isFailure, noteOperation };
