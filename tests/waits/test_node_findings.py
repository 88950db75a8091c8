"""From a Node.js program to the findings of a report."""

import pytest

from tests.support.node import node, with_node, write_script
from tests.support.processes import marked_line, watch

__all__ = ["node"]
pytestmark = pytest.mark.slow


def test_a_lost_permit_and_a_leak_are_found_and_a_stream_is_not(node, tmp_path):
    script = write_script(
        tmp_path,
        """
        const permit = new Promise(() => {});
        const app = require("express")();
        app.get("/events", (_, response) => response.write("data: hello\\n\\n"));
        app.get("/rates/:day", async () => {
          await permit; // stuck
        });
        const server = app.listen(0, "127.0.0.1", () => {
          const ask = (path) => require("node:http").get({ host: "127.0.0.1", port: server.address().port, path });
          ask("/events");
          setInterval(ask, 300, "/rates/7");
          setInterval(() => {
            setInterval(() => {}, 60_000); // leak
          }, 5);
          setTimeout(() => process.exit(), 10_000);
        });
        """,
    )
    watched = watch(tmp_path, node, script, flags=["--stuck", "4"], env=with_node(node))
    findings = [each for each in watched.loop["findings"] if each["rule"] in ("stuck", "leak")]
    assert {(each["rule"], each["site"]["line"], each["route"]) for each in findings if each["site"]} == {
        ("stuck", marked_line(script, "stuck"), "GET /rates/:day"),
        ("leak", marked_line(script, "leak"), None),
    }
    assert {route for wait in watched.loop["waits"] if wait["stuck"] for route in wait["routes"]} == {"GET /rates/:day"}
