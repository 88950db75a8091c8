"""What waits on a loop, grouped by line, and which of those groups are stuck or keep growing."""
