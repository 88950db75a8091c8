"""looptop needs about five descriptors for each watched process. A command keeps the limit that it was given."""

import resource
from collections.abc import Callable
from contextlib import suppress
from functools import partial

_WANTED = 65_536
_MOST_ON_MACOS = 10_240

_given = resource.getrlimit(resource.RLIMIT_NOFILE)


def raise_limit() -> None:
    soft, hard = _given
    for wanted in (_WANTED, _MOST_ON_MACOS):
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return


def limit_restorer() -> Callable[[], None] | None:
    """For Popen's preexec_fn. It is one call into C, which takes no lock that another thread may hold."""
    is_raised = resource.getrlimit(resource.RLIMIT_NOFILE) != _given
    return partial(resource.setrlimit, resource.RLIMIT_NOFILE, _given) if is_raised else None
