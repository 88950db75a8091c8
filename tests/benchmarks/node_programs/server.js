// As light as a JSON service can be, and it calls two wrapped functions for each request.
const ORDER = '{"id":7,"items":[{"name":"tea","count":2}]}';

const server = require("node:http").createServer((_request, response) => {
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ order: JSON.parse(ORDER), ok: true }));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
