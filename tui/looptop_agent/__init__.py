"""The part of looptop that runs inside the watched process.

It reports facts and leaves the judging to its readers. It uses the standard library only, keeps its memory
bounded, never raises into the app, never waits on a reader and never keeps the process alive.

PYTEST_DONT_REWRITE: without this word, pytest warns that a package of one of its plugins was imported before it.
"""

from looptop_agent.hooks import start

__all__ = ["start"]
