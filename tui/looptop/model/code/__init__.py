"""Frames, whose code each one is, its source, and what differs by language."""
