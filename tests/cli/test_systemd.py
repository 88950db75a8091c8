"""`looptop run` as a unit's main process. The tests play systemd's part."""

import json
import os
import socket
import sys
import urllib.request

import pytest

from tests.support.processes import LOOPTOP, looptop, write_program

pytestmark = pytest.mark.slow

# It moves the descriptor that it is given to 3, and becomes the main process.
ACTIVATE = """
import os, sys
os.dup2(int(sys.argv[1]), 3)
if sys.argv[1] != "3": os.close(int(sys.argv[1]))
os.environ.update(LISTEN_FDS="1", LISTEN_PID=str(os.getpid()), WATCHDOG_PID=str(os.getpid()))
os.execv(sys.argv[2], sys.argv[2:])
"""


def activate(spawn, given, *command, **options):
    activator = [sys.executable, "-c", ACTIVATE, given.fileno()]
    return spawn([*activator, *LOOPTOP, "run", "--", sys.executable, *command], pass_fds=[given.fileno()], **options)


def test_gunicorn_serves_on_the_socket_that_systemd_opened(spawn, tmp_path):
    (tmp_path / "shop.py").write_text("def app(_, start):\n    start('200 OK', [])\n    return [b'served']")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = "-m", "gunicorn", "-b", f"unix:{tmp_path}/unused", "shop:app"
        activate(spawn, listener, *server, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)})
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as answer:
            assert answer.read() == b"served"


def test_the_command_owns_the_watchdog_and_a_connection_ends_when_it_closes_it(spawn, tmp_path):
    source = """
        os.write(3, str(os.environ["WATCHDOG_PID"] == os.environ["LISTEN_PID"] == str(os.getpid())).encode())
        os.close(3)
        time.sleep(60)
    """
    client, given = socket.socketpair()
    with given:
        activate(spawn, given, write_program(tmp_path, source))
    client.settimeout(30)
    with client, client.makefile() as answer:
        assert answer.read() == "True"


def test_variables_that_name_another_process_are_left_alone():
    environment = os.environ | {"LISTEN_PID": "1", "LISTEN_FDS": "1"}
    done = looptop("run", sys.executable, "-c", "import json, os; print(json.dumps({**os.environ}))", env=environment)
    assert json.loads(done.stdout)["LISTEN_PID"] == "1"


def test_systemd_is_asked_to_hear_the_command_before_it_is_ready(socket_folder):
    ready = "import os, socket; socket.socket(1, 2).sendto(b'READY=1', os.environ['NOTIFY_SOCKET'])"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(path := str(socket_folder / "notify"))
        looptop("run", sys.executable, "-c", ready, env=os.environ | {"NOTIFY_SOCKET": path})
        manager.setblocking(False)
        assert [manager.recv(100), manager.recv(100)] == [b"NOTIFYACCESS=all", b"READY=1"]
