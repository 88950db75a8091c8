"""The stream of events in a file: writing it, reading it, and playing it back. docs/recordings.md has the format."""
