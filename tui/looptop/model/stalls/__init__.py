"""Stalls: what was seen during each, its cause, the line to blame, and the totals by line."""
