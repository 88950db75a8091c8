"""The demo server, and the scenarios that run in it."""
