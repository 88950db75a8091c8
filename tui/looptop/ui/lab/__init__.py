"""The part of the dashboard that runs scenarios."""
