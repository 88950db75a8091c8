"""Puts an agent into a process that is already running. Linux only."""
