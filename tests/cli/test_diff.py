import gzip
import json
import os
import sys

import pytest

from looptop.cli.app import run_app
from tests.support.processes import assert_one_sentence, looptop, marked_line, write_program
from tests.support.recordings import FIXTURES

REPORT = (FIXTURES / "format1-asyncio.json").read_bytes()
PROGRAM = """
async def fetch():
    {fetch}
def render():
    time.sleep(0.2)  # blame
async def main():
    for _ in range({rounds}):
        await asyncio.sleep(0.1)
        await fetch()
        await asyncio.sleep(0.1)
        render()
run(main())
"""


def diff(capfd, *words):
    return run_app(["diff", *map(str, words)]), *capfd.readouterr()


@pytest.mark.slow
def test_a_fix_shows_after_the_code_has_moved_down_and_into_another_folder(tmp_path, capfd):
    (old := tmp_path / "old").mkdir()
    (new := tmp_path / "my work/new").mkdir(parents=True)
    write_program(old, PROGRAM.format(fetch="time.sleep(0.3)", rounds=4))
    fixed = write_program(new, "\n" * 10 + PROGRAM.format(fetch="await asyncio.sleep(0.3)", rounds=6))
    looptop("run", "--report", before := tmp_path / "before.json", sys.executable, "program.py", cwd=old)
    looptop("run", "--record", after := tmp_path / "after", "--keep", "10s", sys.executable, "program.py", cwd=new)
    status, said, _ = diff(capfd, before, after, "--json", "--check")
    answer = json.loads(said)
    assert (status, answer["verdict"]) == (0, "better"), said
    changes = [(each["site"]["function"], each["change"]) for each in answer["sites"]]
    assert changes == [("fetch", "gone"), ("render", "same")]
    assert answer["sites"][1]["site"] == {"file": str(fixed), "line": marked_line(fixed), "function": "render"}
    status, said, _ = diff(capfd, after, before, "--check")
    assert (status, said.startswith("Worse: the stalls at program.py:"), diff(capfd, after, before)[0]) == (3, True, 0)


@pytest.mark.parametrize("runtime", ["asyncio", "uvloop", "node"])
@pytest.mark.parametrize("other", ["json", "rec"])
def test_the_first_releases_report_is_the_same_as_itself_and_its_recording(capfd, runtime, other):
    status, said, _ = diff(capfd, *(FIXTURES / f"format1-{runtime}.{end}" for end in ("json", other)), "--json")
    assert (status, json.loads(said)["verdict"]) == (0, "same")
    assert {each["change"] for each in json.loads(said)["sites"]} == {"same"}


def test_a_report_saved_on_windows_and_a_cut_recording_are_read(tmp_path, capfd):
    (report := tmp_path / "my report").write_bytes(b"\xef\xbb\xbf" + REPORT.replace(b"\n", b"\r\n"))
    (cut := tmp_path / "cut.rec").write_bytes((FIXTURES / "format1-asyncio.rec").read_bytes()[:-150])
    status, said, complaint = diff(capfd, report, cut)
    assert (status, said[:5], "cut short" in complaint) == (0, "Same:", True)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"<html>", "neither a recording"),
        (b'{"name": "package"}', "neither a recording"),
        (b'{"format": 1, "runtime": "node", "runs": []}', "neither a recording"),
        (b'{"a":' + b"[" * 100_000, "neither a recording"),
        (gzip.compress(b"text\n"), "not a looptop recording"),
        (REPORT[: len(REPORT) // 2], "cut short"),
        (REPORT.replace(b'"format": 1', b'"format": 2'), "Upgrade"),
        (REPORT.replace(b'"duration_ms": ', b'"duration_ms": -'), "damaged report"),
        (b'{"format": 1, "duration_s": 0, "loops": []}', "no event loop"),
        (None, "no such file"),
    ],
    ids=range(11),
)
def test_a_bad_file_gets_one_sentence(tmp_path, capfd, data, words):
    path = tmp_path / "after"
    if data is not None:
        path.write_bytes(data)
    status, said, complaint = diff(capfd, FIXTURES / "format1-node.json", path, "--check")
    assert (status, said, complaint.count("\n")) == (1, "", 1)
    assert f"{path}: " in complaint
    assert words in complaint


@pytest.mark.slow
@pytest.mark.parametrize("words", [["diff", "--check", FIXTURES / "format1-node.rec"], ["report"], ["replay"]])
def test_a_reader_that_has_left_is_no_failure_and_a_full_disk_gets_one_sentence(words):
    words = [*words, FIXTURES / "format1-node.rec"]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full:
        assert looptop(*words, capture_output=False, stdout=pipe).returncode == 0
        assert_one_sentence(looptop(*words, capture_output=False, stdout=full, stderr=-1), 1, "no space")
