"""Compares two runs, by their JSON reports. A difference counts only if noise, length and load cannot explain it."""
