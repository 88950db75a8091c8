import json
import os
import subprocess
import sys
import time
from datetime import datetime

import pytest
from msgspec.structs import replace

from looptop.model.news import StallNews
from looptop.outputs.log import BURST, Log
from tests.support.processes import LOOPTOP, assert_one_sentence, looptop, marked_line, wait_until, write_program
from tests.support.recordings import FIXTURES
from tests.support.story import START, Story


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def stall():
    return Story().stall(100)


def test_a_storm_is_limited_and_counted_and_keeps_its_longest_stall(tmp_path, stall):
    log = Log(path := tmp_path / "log", START, print)
    for number in range(5000):
        log.put(StallNews(42, Story().stall(900) if number == 3000 else stall))
    assert log.close() is None
    written = lines(path)
    assert BURST <= len(written) < 2 * BURST
    assert sum(1 + line["omitted"] for line in written) == 5000
    assert max(line["duration_ms"] for line in written) == 900


@pytest.mark.parametrize("kind", ["full disk", "pipe that nobody reads"])
def test_a_log_that_takes_nothing_holds_nothing_up(tmp_path, stall, kind):
    told, path = [], tmp_path / "log"
    path.symlink_to("/dev/full") if kind == "full disk" else os.mkfifo(path)
    log, big = Log(path, START, told.append), replace(stall, advice="x" * 100_000)
    for _ in range(5000):
        log.put(StallNews(42, big))
    assert "lacks 5,000 lines" in log.close()
    assert any("no space left" in each for each in told) == (kind == "full disk")


def test_it_is_added_to_and_follows_logrotate(tmp_path, stall):
    (path := tmp_path / "log").write_text('{"cut": ')
    log = Log(path, START, print)
    log.put(StallNews(1, stall))
    wait_until(lambda: path.read_text().endswith("}\n"))
    path.rename(old := tmp_path / "log.1")
    log.put(StallNews(2, stall))
    log.close()
    assert json.loads(old.read_text().removeprefix('{"cut": \n'))["pid"] == 1
    assert ([line["pid"] for line in lines(path)], path.stat().st_mode & 0o777) == ([2], 0o600)


@pytest.mark.parametrize(
    ("ending", "kept"), [('{"event": "stall", "ti', 0), ('{"ev', 0), ('{"event": "stall"}', 1)], ids=str
)
def test_half_a_line_from_an_earlier_run_is_removed(tmp_path, stall, ending, kept):
    (path := tmp_path / "log").write_text('{"event": "finding"}\n' + ending)
    log = Log(path, START, print)
    log.put(StallNews(1, stall))
    log.close()
    assert [line["event"] for line in lines(path)] == ["finding", *["stall"] * kept, "stall"]


@pytest.mark.parametrize("to_stdout", [False, True], ids=["file", "stdout in a file"])
def test_a_disk_that_fills_in_the_middle_of_a_line_leaves_whole_lines(tmp_path, to_stdout):
    """A limit on the size of files cuts a write short just as a full disk does."""
    source = """
        import resource
        from pathlib import Path
        from looptop.outputs.log_file import LogFile
        log, line = LogFile(Path(sys.argv[1])), b'{"event": "%s"}\\n'
        log.write(line % b"first")
        resource.setrlimit(resource.RLIMIT_FSIZE, (30, -1))
        try: log.write(line % b"second")
        except OSError: resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        log.write(line % b"third")
    """
    with (path := tmp_path / "log").open("w") as file:
        command = [sys.executable, write_program(tmp_path, source), "-" if to_stdout else path]
        subprocess.run(command, stdout=file if to_stdout else None, check=True)
    assert lines(path) == [{"event": "first"}, {"event": "third"}]


def test_a_bad_path_is_found_before_the_run(tmp_path):
    (recording := tmp_path / "night.rec").write_bytes((FIXTURES / "format1-node.rec").read_bytes())
    assert_one_sentence(looptop("run", "--log", recording, "true"), 1, "holds a recording")
    assert_one_sentence(looptop("run", "--log", tmp_path / "no/log", "true"), 1, "no such file")
    assert_one_sentence(looptop("run", "--log=a.json", "--report=a.json", "true", cwd=tmp_path), 2, "both name")


@pytest.mark.slow
def test_stalls_and_findings_are_logged_as_they_happen(tmp_path, spawn):
    source = """
        async def main():
            time.sleep(1.3)  # blame
            await asyncio.to_thread(input)
        run(main())
    """
    program, path, began = write_program(tmp_path, source), tmp_path / "log", time.time()
    spawn([*LOOPTOP, "run", "--log", path, "--", sys.executable, program])
    finding = wait_until(lambda: next((line for line in lines(path) if line.get("rule") == "lag-spike"), None))
    stalls = [line for line in lines(path) if line["event"] == "stall" and line["duration_ms"] >= 1000]
    assert stalls[-1]["ended"]
    assert stalls[-1]["site"]["line"] == marked_line(program)
    assert (finding["event"], finding["pid"]) == ("finding", stalls[0]["pid"])
    assert began < datetime.fromisoformat(stalls[0]["time"]).timestamp() < time.time()
