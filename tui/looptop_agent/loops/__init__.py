"""The heartbeat, and one file for each kind of loop."""
