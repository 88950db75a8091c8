"""The name that a process manager or a server has given this process."""

import os
import sys
from itertools import pairwise

from looptop_agent.transport.protocol import MAX_TEXT


def process_name() -> str:
    """Empty if it has none."""
    app = _gunicorn_name() or _manager_name()
    return " ".join(filter(None, (app, _worker_name())))[:MAX_TEXT]


def working_folder() -> str:
    try:
        return os.getcwd()[-MAX_TEXT:]
    except OSError:  # it was deleted
        return ""


def _manager_name() -> str:
    """pm2's, or Supervisor's."""
    return os.environ.get("name" if "pm_id" in os.environ else "SUPERVISOR_PROCESS_NAME", "")


def _gunicorn_name() -> str:
    """Its --name, or else the app that it serves."""
    if "gunicorn.arbiter" not in sys.modules:
        return ""
    words = [part for word in sys.argv[1:] for part in (word.split("=", 1) if word.startswith("--name=") else [word])]
    named = (word for option, word in pairwise(words) if option in ("-n", "--name"))
    apps = (word for option, word in pairwise(["", *words]) if _is_app(word) and option not in _TAKE_ADDRESSES)
    return next(named, "") or next(apps, "")


_TAKE_ADDRESSES = ("-b", "--bind", "-c", "--config", "--statsd-host")


def _is_app(word: str) -> bool:
    module, _, variable = word.partition("(")[0].partition(":")
    return module.replace(".", "_").isidentifier() and variable.isidentifier()


def _worker_name() -> str:
    processes = sys.modules.get("multiprocessing.process")
    return str(processes.current_process().name) if processes and processes.parent_process() else ""
