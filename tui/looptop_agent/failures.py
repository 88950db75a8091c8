"""The agent's own failures. They never reach the app, and readers are told, so that a missing figure has a reason."""

from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.paths import AGENT

_MAX_KNOWN = 16

known: list[tuple[str, str]] = []  # the feature, and the reason


def note(feature: str, error: Exception, library: str = "") -> None:
    """With `library`, its insides were not as expected. An error of the app's signal handler is raised again."""
    if isinstance(error, RecursionError):  # the app is near its limit, where no further call can be made
        return
    raise_if_from_app(error)
    # Not the error's message, which may hold the app's values.
    what = f"{type(error).__name__} at {_place(error)}"
    reason = f"the agent failed with {what}. Please report that."
    if library:
        reason = f"the agent does not understand this version of {library} ({what}). Please report that."
    if (feature, reason) not in known and len(known) < _MAX_KNOWN:
        known.append((feature, reason))


def _place(error: Exception) -> str:
    """The innermost line of the agent's."""
    place, traceback = "an unknown line", error.__traceback__
    while traceback is not None:
        if (file := traceback.tb_frame.f_code.co_filename).startswith(AGENT):
            place = f"{file.removeprefix(AGENT)}:{traceback.tb_lineno}"
        traceback = traceback.tb_next
    return place
