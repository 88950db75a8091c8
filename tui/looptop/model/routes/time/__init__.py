"""A route's mean latency, split into parts that add up to it."""
