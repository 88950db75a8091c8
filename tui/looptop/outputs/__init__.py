"""Snapshots as text and files."""
