"""One file for each kind of fact that the agent reports."""
