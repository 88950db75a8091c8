"""A real PostgreSQL server. The `postgres` fixture gives its URL.

PYTEST_DONT_REWRITE: a test module may import it before another names it in `pytest_plugins`.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.processes import free_port, wait_until


def _programs():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    return Path(initdb).resolve().parent


@pytest.fixture(scope="module")
def postgres():
    programs, port = _programs(), str(free_port())
    user = None if os.geteuid() else "nobody"  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(prefix="lt-pg-", dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        create = [programs / "initdb", "--pgdata=data", "--username=test", "--auth=trust", "--no-sync", "--no-locale"]
        subprocess.run(create, check=True, **options)
        serve = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
        ask = [programs / "pg_isready", "--quiet", "--host=127.0.0.1", f"--port={port}"]
        with subprocess.Popen(serve, **options) as server:
            try:
                wait_until(lambda: subprocess.run(ask, check=False).returncode == 0)
                yield f"postgresql://test@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(signal.SIGQUIT)  # without waiting for its clients
