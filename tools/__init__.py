"""Scripts for those who work on looptop."""
