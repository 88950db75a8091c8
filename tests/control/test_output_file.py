import os
import subprocess
import sys
from pathlib import Path

import pytest

from looptop.control.output_file import MAX_BYTES, OutputFile
from tests.support.processes import wait_until


@pytest.fixture
def output(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield (made := OutputFile(keep=True))
    made.close()


def read_until(output, ending):
    parts = []
    wait_until(lambda: parts.append(output.read_new()) or "".join(parts).endswith(ending))
    return "".join(parts)


def test_a_flood_is_cut_at_a_line_with_a_mark_and_loses_none_after_it(output):
    subprocess.run(["seq", "6000000"], stdout=output.fd, check=True)
    assert "was skipped" in read_until(output, "\n6000000\n")
    os.write(output.fd, b"6000001\n")
    assert read_until(output, "\n") == "6000001\n"
    mark, *lines = Path(output.path).read_text().splitlines()
    assert "earlier output was skipped" in mark
    assert list(map(int, lines)) == list(range(6000002 - len(lines), 6000002))
    found = os.stat(output.path)
    assert (found.st_size <= MAX_BYTES, found.st_mode & 0o777) == (True, 0o600)


def test_writing_to_dev_stderr_erases_nothing(output):
    subprocess.run(["sh", "-c", "echo the first line"], stdout=output.fd, check=True)
    read_until(output, "first line\n")
    subprocess.run(["sh", "-c", "echo x > /dev/stderr; echo y"], stdout=output.fd, stderr=output.fd, check=True)
    assert read_until(output, "y\n") == "x\ny\n"
    assert Path(output.path).read_text() == "the first line\nx\ny\n"


def test_a_command_goes_on_writing_after_looptop_has_gone(output, spawn):
    command = spawn([sys.executable, "-c", "print(input())"], stdout=output.fd)
    output.close()
    command.communicate("later\n")
    assert command.returncode == 0
    wait_until(lambda: Path(output.path).read_text() == "later\n")


def test_a_character_split_between_two_reads_stays_whole(output):
    text = ""
    for size, byte in enumerate("é".encode(), 1):
        os.write(output.fd, bytes([byte]))
        wait_until(lambda size=size: os.stat(output.path).st_size == size)
        text += output.read_new()
    assert text == "é"
