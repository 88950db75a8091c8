"""Runs scenarios in the process, where it was started with them."""
