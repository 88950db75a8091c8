"""Folders, descriptors, users and clocks."""

import errno
import json
import os
import resource
import shlex
import shutil
import socket
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.processes import LOOPTOP, RawReader, assert_one_sentence, wait_until

pytestmark = pytest.mark.slow

NOBODY = 65534


@pytest.mark.parametrize("what", ["socket", "folder"])
def test_what_was_deleted_comes_back(start_app, socket_folder, what):
    app = start_app()
    with RawReader(app.socket) as earlier:
        earlier.until("beats")
        shutil.rmtree(socket_folder) if what == "folder" else app.socket.unlink()
        app.assert_is_watched()
        earlier.until("beats", lambda message: any(gap >= 390 for gap, _ in message["beats"]))
    assert (socket_folder.stat().st_mode & 0o777, app.socket.stat().st_mode & 0o777) == (0o700, 0o600)
    app.assert_ends_well()
    assert not app.socket.exists()


def test_without_descriptors_a_waiting_reader_costs_nothing(start_app):
    app = start_app(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)))
    with RawReader(app.socket) as earlier:
        thread = earlier.until("hello")["agent_thread"]
        earlier.until("counters")

        def wakings_a_second():
            def count():
                with open(f"/proc/{app.process.pid}/task/{thread}/schedstat") as file:
                    return int(file.read().split()[2])

            before, began = count(), time.monotonic()
            time.sleep(0.7)
            return (count() - before) / (time.monotonic() - began)

        usual = wakings_a_second()
        app.tell("exhaust")
        with RawReader(app.socket):
            assert wakings_a_second() < usual * 2 + 30
        app.tell("release")
    app.assert_is_watched()
    app.assert_ends_well()


@pytest.fixture(params=["ro", "nr_inodes=1"], ids=["read-only", "full"])
def on_a_bad_tmp(request, tmp_path, monkeypatch, socket_folder):
    """Words that run a command with such a file system in place of the socket folder."""
    mount = f'mount -t tmpfs -o mode=700,{request.param} none {shlex.quote(str(socket_folder))} && exec "$@"'
    words = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*words, "true"], capture_output=True, check=False).returncode:
        pytest.skip("privilege: a file system cannot be mounted")
    return words


def test_on_a_bad_tmp_the_app_runs_without_a_socket(start_app, on_a_bad_tmp, socket_folder):
    app = start_app(*on_a_bad_tmp)
    app.tell("stall")
    assert os.listdir(f"/proc/{app.process.pid}/root{socket_folder}") == []
    app.assert_ends_well()


def test_on_a_bad_tmp_looptop_says_so_and_starts_nothing(on_a_bad_tmp):
    command = [*on_a_bad_tmp, *LOOPTOP, "run", "--", "echo", "started"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert_one_sentence(done, 1, "Set LOOPTOP_DIR")
    assert done.stdout == ""


def as_nobody(action):
    """The number of the error that the action met, or 0."""
    if (pid := os.fork()) == 0:
        status = 255
        try:
            os.setuid(NOBODY)
            action()
            status = 0
        except OSError as error:
            status = error.errno
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_another_user_can_neither_read_the_socket_nor_plant_one(root, start_app, socket_folder):
    socket_folder.rmdir()
    app = start_app(umask=0)
    app.assert_is_watched()
    for mode in (None, 0o755):  # the agent's own folder, and the laxest that it accepts
        if mode:
            socket_folder.chmod(mode)
        assert as_nobody(lambda: socket.socket(socket.AF_UNIX).connect(str(app.socket))) == errno.EACCES
        assert as_nobody(lambda: socket.socket(socket.AF_UNIX).bind(str(socket_folder / "1.sock"))) == errno.EACCES
    app.assert_ends_well()


def test_a_folder_that_another_user_made_first_gets_no_socket(root, start_app, socket_folder):
    os.chown(socket_folder, NOBODY, NOBODY)
    app = start_app()
    app.tell("stall")
    assert list(socket_folder.iterdir()) == []
    app.assert_ends_well()


def test_a_change_of_the_wall_clock_is_no_stall(start_app, tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    library, shift = tmp_path / "clock.so", tmp_path / "shift"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("shifted_clock.c")], check=True)
    faked = os.environ | {"LD_PRELOAD": str(library), "SHIFT_FILE": str(shift)}
    app = start_app(*LOOPTOP, "run", "--report", tmp_path / "r.json", "--log", tmp_path / "log", "--", env=faked)

    def hours_off_in_the_log():
        whole_lines = (tmp_path / "log").read_text().split("\n")[:-1]
        stalls = [line for line in map(json.loads, whole_lines) if line.get("duration_ms", 0) >= 380]
        return {round((datetime.fromisoformat(each["time"]).timestamp() - time.time()) / 3600) for each in stalls}

    for hours in (+5, -5):
        shift.write_bytes(bytes(12 + hours))
        told = subprocess.run(["date", "+%s"], env=faked, capture_output=True, check=True)
        assert int(told.stdout) - time.time() == pytest.approx(hours * 3600, abs=60)
        app.tell("stall")
        wait_until(lambda hours=hours: hours in hours_off_in_the_log())
    assert app.started.communicate(timeout=20)[0] == "done\n"
    report = json.loads((tmp_path / "r.json").read_text())
    assert 380 <= report["loops"][0]["lag_ms"]["max"] < report["duration_s"] * 1000 < 60_000
