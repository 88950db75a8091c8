"""Lag, ELU and heartbeat counts, from the beats of a loop."""
