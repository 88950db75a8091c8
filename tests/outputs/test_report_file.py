"""What replacing a file leaves as it was."""

import os
import stat

import pytest

from tests.support.processes import looptop
from tests.support.recordings import FIXTURES

RECORDING = FIXTURES / "format1-node.rec"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_report_keeps_its_mode_and_a_new_one_follows_the_umask(tmp_path):
    modes = {tmp_path / "a.json": 0o600, tmp_path / "b.html": 0o664, tmp_path / "c.txt": 0o640}
    for path, wanted in modes.items():
        path.write_text("old")
        path.chmod(wanted)
    (link := tmp_path / "link.txt").symlink_to("c.txt")
    named = tmp_path / "a.json", tmp_path / "b.html", link, tmp_path / "new.txt"
    assert looptop("report", RECORDING, *(f"-o{path}" for path in named), umask=0o022).returncode == 0
    assert {path: mode(path) for path in modes if path.read_text() != "old"} == modes
    assert (mode(tmp_path / "new.txt"), link.is_symlink(), len(list(tmp_path.iterdir()))) == (0o644, True, 5)


@pytest.mark.skipif(os.geteuid() != 0, reason="privilege: only root can give a file away")
def test_a_report_keeps_its_owner(tmp_path):
    (path := tmp_path / "r.txt").touch(0o640)
    os.chown(path, 1234, 5678)
    looptop("report", RECORDING, "-o", path)
    assert (path.stat().st_uid, path.stat().st_gid, mode(path), path.stat().st_size > 0) == (1234, 5678, 0o640, True)


def test_a_named_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "r.txt")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        looptop("report", RECORDING, "-o", path)
        assert (b"watched 1 loop" in pipe.read().lower(), path.is_fifo()) == (True, True)


def test_agents_that_are_written_again_keep_their_modes(tmp_path):
    looptop("agent", tmp_path)
    modes = {tmp_path / "looptop_agent": 0o750, tmp_path / "looptop_agent/__init__.py": 0o640}
    for path, wanted in modes.items():
        path.chmod(wanted)
    assert looptop("agent", tmp_path).returncode == 0
    assert {path: mode(path) for path in modes} == modes
