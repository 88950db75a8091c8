"""top for event loops."""

__version__ = "0.1.0"
