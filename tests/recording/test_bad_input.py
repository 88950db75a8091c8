import gzip
import json
import os
import pickle
import resource
import sys
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from looptop.outputs.report_file import render
from tests.support.processes import LOOPTOP, assert_one_sentence, looptop, wait_until, write_program
from tests.support.recordings import FIXTURES, RecordedModel, is_readable, replayed
from tests.support.story import Story

GOOD = (FIXTURES / "format1-asyncio.rec").read_bytes()
TEXT = gzip.decompress(GOOD)
HEADER, *LINES = TEXT.splitlines(keepends=True)
LOOP = b'{"event":"heard","source":1,"at":1,"message":{"type":"loop","loop":%d,"since":1,"thread":"","runtime":""}}\n'
LOOP += b'{"event":"heard","source":1,"at":1,"message":{"type":"beats","loop":%d,"since":1,"beats":[]}}\n'

BAD = {
    "empty": (lambda: b"", "empty"),
    "text": (lambda: b'{"name": "package"}\n', "neither a recording"),
    "pickle": (lambda: gzip.compress(pickle.dumps(print) + b"\n"), "not a looptop recording"),
    "no header": (lambda: GOOD[:20], "not a looptop recording"),
    "newer": (lambda: gzip.compress(b'{"looptop_recording": 2, "start": "other"}\n'), "Upgrade looptop"),
    "flipped bit": (lambda: GOOD[:2000] + bytes([GOOD[2000] ^ 1]) + GOOD[2001:], "damaged"),
    "not json": (lambda: gzip.compress(HEADER + b"{oops\n"), "damaged"),
    "bad time": (lambda: gzip.compress(HEADER + b'{"event": "tick", "at": 1e300}\n'), "damaged"),
    "nesting": (lambda: gzip.compress(HEADER + b'{"event": "tick", "a": ' + b"[" * 100_000 + b"\n"), "damaged"),
    "many loops": (
        lambda: gzip.compress(HEADER + LINES[0] + b"".join(LOOP % (n, n) for n in range(9999))),
        "2,000 loops",
    ),
    "endless line": (lambda: gzip.compress(HEADER + b"0" * 30_000_000), "limit of 8 MB"),
    "bomb": (lambda: gzip.compress(HEADER) + gzip.compress(b"\n" * 10_000_000) * 500, "200 times its size"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_gets_one_sentence(tmp_path, case):
    make, words = BAD[case]
    (path := tmp_path / "run.rec").write_bytes(make())
    assert_one_sentence(looptop("report", path), 1, "run.rec", words)


def test_what_is_no_file_gets_one_sentence(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert_one_sentence(looptop("replay", tmp_path / "missing"), 1, "no such file")
    assert_one_sentence(looptop("replay", tmp_path), 1, "no segments")
    assert_one_sentence(looptop("replay", tmp_path / "pipe"), 1, "not a plain file")


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace(b"\n", b"\r\n"),
        TEXT.replace(b'"event":', b'"added_later":[1],"event":'),
        b"".join([HEADER, b'{"event":"new"}\n{"event":"heard","message":{"type":"new"}}\n\n', *LINES]),
    ],
    ids=["crlf", "new fields", "new kinds"],
)
def test_ordinary_variations_give_the_same_report(tmp_path, text):
    (path := tmp_path / "any name.gz").write_bytes(gzip.compress(text))
    assert render(".json", replayed(path)) == render(".json", replayed(FIXTURES / "format1-asyncio.rec"))


@pytest.mark.parametrize("text", [TEXT, b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n")], ids=["plain", "bom and crlf"])
def test_a_gunzipped_recording_gives_the_same_report_and_is_not_overwritten(tmp_path, text):
    (path := tmp_path / "run.json").write_bytes(text)
    assert render(".json", replayed(path)) == render(".json", replayed(FIXTURES / "format1-asyncio.rec"))
    assert_one_sentence(looptop("run", "--report", path, "true"), 1, "holds a recording")


@pytest.mark.parametrize("unpack", [bytes, gzip.decompress])
@pytest.mark.parametrize("names", ["asyncio node uvloop", "uvloop node asyncio", "node node"])
def test_recordings_joined_with_cat_are_all_read(tmp_path, names, unpack):
    parts = [FIXTURES / f"format1-{name}.rec" for name in names.split()]
    (path := tmp_path / "all.rec").write_bytes(b"".join(unpack(part.read_bytes()) for part in parts))

    def figures(*recordings):
        loops = [loop for each in recordings for loop in replayed(each).snapshot.loops]
        return [(loop.runtime, loop.lag.overall.seen, [stall.site for stall in loop.stalls.kept]) for loop in loops]

    assert figures(path) == figures(*parts)
    assert "several runs" in " ".join(replayed(path).snapshot.notices)


def test_a_cut_anywhere_replays_up_to_the_cut(tmp_path):
    seen = []
    for size in range(200, len(GOOD) - 100, 211):
        (path := tmp_path / "cut.rec").write_bytes(GOOD[:size])
        snapshot = replayed(path).snapshot
        assert "cut short" in snapshot.notices[-1]
        seen.append(sum(loop.lag.overall.seen for loop in snapshot.loops))
    assert seen == sorted(seen)
    assert seen[-1] > 0.9 * replayed(FIXTURES / "format1-asyncio.rec").snapshot.loops[0].lag.overall.seen


def leaves(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(inner) if isinstance(inner, dict | list) else [(value, key)]


@given(st.data())
def test_a_strange_value_gives_a_report_or_a_sentence(tmp_path_factory, data):
    items = [json.loads(line) for line in TEXT.splitlines()]
    one_of_each = {(item.get("event"), item.get("message", {}).get("type")): item for item in items}
    places = list(leaves(data.draw(st.sampled_from(list(one_of_each.values())))))
    owner, key = data.draw(st.sampled_from(places))
    owner[key] = data.draw(st.sampled_from([0, -1, 1e-9, 10**13, 2**62, 1e308, "", "\x1b[2J", None]))
    path = tmp_path_factory.mktemp("strange") / "run.rec"
    path.write_bytes(gzip.compress("".join(json.dumps(item) + "\n" for item in items).encode(), 1))
    if is_readable(path):
        report = replayed(path)
        assert not any("\x1b" in render(suffix, report) for suffix in (".json", ".txt", ".folded", ".html"))


@pytest.mark.slow
def test_after_sigkill_the_stall_is_there_and_the_cut_is_told(tmp_path, spawn):
    source = """
        async def main():
            time.sleep(0.3)
            await asyncio.to_thread(sys.stdin.read)
        run(main())
    """
    record = tmp_path / "run.rec"
    process = spawn([*LOOPTOP, "run", "--record", record, "--", sys.executable, write_program(tmp_path, source)])
    wait_until(lambda: record.exists() and record.stat().st_size and (replayed(record).snapshot.worst_lag or 0) >= 280)
    process.kill()
    process.wait()
    done = looptop("report", record, "--json")
    assert_one_sentence(done, 0, "cut short")
    assert json.loads(done.stdout)["loops"][0]["lag_ms"]["max"] >= 280


@pytest.mark.slow
def test_a_full_disk_ends_neither_the_watching_nor_the_program(tmp_path):
    source = """
        async def main():
            while os.path.getsize(sys.argv[1]) < 1000:
                await asyncio.sleep(0.05)
            await asyncio.sleep(0.5)
            time.sleep(0.3)
            print("finished")
        run(main())
    """
    record = tmp_path / "run.rec"
    command = [sys.executable, write_program(tmp_path, source), record]
    done = looptop(
        *("run", "--record", record, "--", *command),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert (done.returncode, done.stdout) == (0, "finished\n")
    assert done.stderr.count("Watching goes on") == 1
    assert "time.sleep(0.3)" in done.stderr
    assert "cut short" in replayed(record).snapshot.notices[-1]


def test_recording_stops_at_its_limit(tmp_path):
    story = Story(model := RecordedModel(tmp_path / "run.rec", max_bytes=2000))
    for _ in range(600):
        story.steady(0.1)
    assert model.finish().snapshot.loops[0].lag.overall.seen == 6000
    assert ["limit" in sentence for sentence in model.told] == [True]
    assert (tmp_path / "run.rec").stat().st_size <= 2000
    assert 0 < replayed(tmp_path / "run.rec").snapshot.loops[0].lag.overall.seen < 6000


def test_damage_names_the_sound_part(tmp_path):
    sound = gzip.compress(b"".join([HEADER, *LINES[:50]]))
    (path := tmp_path / "run.rec").write_bytes(sound + zlib.compress(b"rubbish"))
    assert_one_sentence(looptop("report", path), 1, f"head -c {len(sound)}")


@pytest.mark.slow
def test_a_recording_is_never_overwritten(tmp_path):
    (record := tmp_path / "run.json").write_bytes(GOOD)
    (link := tmp_path / "link.html").symlink_to(record)
    touch = ["--", "touch", tmp_path / "started"]
    assert_one_sentence(looptop("run", "--record", record, *touch), 1, "exists already")
    assert_one_sentence(looptop("run", "--record", link, *touch), 1, "exists already")
    assert_one_sentence(looptop("run", "--report", record, *touch), 1, "holds a recording")
    assert_one_sentence(looptop("report", record, "-o", record), 1, "the run that is being read")
    assert_one_sentence(looptop("report", record, "-o", link), 1, "the run that is being read")
    assert_one_sentence(looptop("run", "--record", new := tmp_path / "a.json", "--report", new, *touch), 2, "both")
    assert_one_sentence(looptop("run", "--record", tmp_path / "no/run.rec", *touch), 1, "no such file")
    assert record.read_bytes() == GOOD
    assert not (tmp_path / "started").exists()


def test_a_failed_start_leaves_nothing_in_the_way_and_an_empty_file_is_used(tmp_path):
    record = tmp_path / "run.rec"
    assert_one_sentence(looptop("run", "--record", record, "--", "no-such-command"), 1, "no such command")
    assert not record.exists()
    record.touch(0o644)
    assert looptop("run", "--record", record, "--", "true").returncode == 0
    assert record.stat().st_mode & 0o777 == 0o600
    assert "cut short" not in " ".join(replayed(record).snapshot.notices)
