"""The dashboard. It is handed frozen snapshots, and draws only what has changed."""
