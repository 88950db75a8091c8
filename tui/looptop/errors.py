class LooptopError(Exception):
    """Something the user can act on. The message gives the thing, the cause and the next step."""

    exit_status = 1


class UsageError(LooptopError):
    exit_status = 2


class DashboardError(LooptopError):
    """The dashboard has gone, and the terminal is as it was before. Nothing else is affected."""


def reason(error: OSError) -> str:
    """The system's words for what went wrong, to go inside a sentence."""
    return (error.strerror or str(error)).lower()
