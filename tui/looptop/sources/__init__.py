"""Observes processes, and turns what it sees into events. Nothing here changes a process."""
