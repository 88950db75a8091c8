"""What lag does not show: memory, tasks, thread pools, the garbage collector, and short synchronous calls."""
