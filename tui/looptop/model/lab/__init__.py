"""Scenario runs, the load on the demo server, and the comparison of a problem with its fix."""
