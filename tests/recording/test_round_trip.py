"""What is replayed is what was seen."""

import gzip
import json
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from looptop.model.code.excerpt import Excerpt
from looptop.model.events import Reset, SourceRead, Tick
from looptop.outputs.report_file import render
from looptop.recording.buffer import RecordingBuffer
from looptop.recording.file import RecordingFile
from tests.support.processes import LOOPTOP, looptop, marked_line, write_program
from tests.support.recordings import FIXTURES, RecordedModel, read_events, replayed
from tests.support.story import HANDLER, Story, frame

STALLS = """
    import re
    async def main():
        secret = "LOCAL-" + "SECRET"
        print("OUTPUT-" + "SECRET")
        await asyncio.sleep(0.2)
        time.sleep(0.6)  # blame
        await asyncio.sleep(0.2)
        spin(0.1)
        await asyncio.sleep(0.2)
        re.match(r"(a+)+$", "a" * 21 + "!")
    run(main())
"""

STEPS = st.one_of(
    st.tuples(st.just("steady"), st.floats(0.05, 3), st.floats(0, 70), st.floats(0, 1)),
    st.tuples(st.just("stall"), st.floats(30, 400)),
    st.tuples(st.just("stopped"), st.integers(20, 900)),
    st.tuples(st.just("runnable"), st.integers(20, 900)),
    st.tuples(st.sampled_from(["look", "reset", "source"])),
)


def as_json(report):
    return json.loads(render(".json", report))


@given(st.lists(STEPS, max_size=12), st.booleans(), st.sampled_from([0, 700]))
def test_any_story_replays_the_same_however_often_it_was_looked_at(tmp_path_factory, steps, ends_stuck, warmup):
    path = tmp_path_factory.mktemp("story") / "run.rec"
    story = Story(model := RecordedModel(path, warmup_ms=warmup))
    for kind, *values in steps:
        if kind in ("stopped", "runnable"):
            story.silence(values[0], **{kind: 1})
            model.snapshot()
            story.beat((story.now - story.last_beat + 3, 0))
        elif kind == "look":
            model.snapshot()
        elif kind == "reset":
            model.apply(Reset(story.now))
        elif kind == "source":
            model.apply(SourceRead(1, Excerpt(HANDLER.file, 10, 10, ("time.sleep(1)",))))
        else:
            getattr(story, kind)(*values)
    if ends_stuck:
        story.silence(1000, cpu=1)
    live, again = model.finish(), replayed(path)
    assert again.whole_runs == live.whole_runs
    assert as_json(again) == as_json(live)
    assert render(".txt", again) == render(".txt", live)


def test_ticks_that_change_nothing_are_thinned(tmp_path):
    story = Story(model := RecordedModel(tmp_path / "run.rec"))
    story.silence(10_000)
    model.finish()
    assert 10 <= sum(isinstance(event, Tick) for event in read_events(tmp_path / "run.rec")[1]) <= 21


@pytest.mark.parametrize("suffix", [".json", ".html", ".folded", ".txt"])
@pytest.mark.slow
def test_a_real_run_gives_the_same_report_without_its_source(tmp_path, suffix):
    program = write_program(tmp_path, STALLS, "uvloop" if suffix == ".html" else "asyncio")
    line, record, live = marked_line(program), tmp_path / "run.rec", tmp_path / f"live{suffix}"
    command = [sys.executable, program, "ARGUMENT-SECRET"]
    done = looptop("run", "--record", record, "--report", live, "--", *command, env=os.environ | {"A": "ENV-SECRET"})
    assert done.returncode == 0, done.stderr
    program.unlink()
    assert looptop("report", record, "-o", again := tmp_path / f"again{suffix}").returncode == 0
    assert again.read_text() == live.read_text()
    assert f"program.py:{line}" in again.read_text()
    assert "time.sleep(0.6)" in looptop("replay", record).stdout
    assert record.stat().st_mode & 0o777 == 0o600
    assert b"-SECRET" not in gzip.decompress(record.read_bytes())


@pytest.mark.slow
def test_a_run_that_is_stopped_in_a_stall_replays_it_as_going_on(tmp_path, spawn):
    source = (
        "import looptop_agent; looptop_agent.start()\nasync def main(): print(flush=True); time.sleep(60)\nrun(main())"
    )
    app = spawn([sys.executable, write_program(tmp_path, source)])
    app.stdout.readline()
    record, live = tmp_path / "run.rec", tmp_path / "live.json"
    watcher = spawn([*LOOPTOP, "attach", app.pid, "--record", record, "--report", live])
    assert any("so far" in line for line in watcher.stderr)
    watcher.terminate()
    watcher.communicate()
    assert looptop("report", record, "--json").stdout == live.read_text()
    assert json.loads(live.read_text())["loops"][0]["stalls"][-1]["ended"] is False


def test_deep_recursion_is_not_taken_for_a_bomb(tmp_path):
    story = Story(model := RecordedModel(tmp_path / "run.rec"))
    story.stall(3000, stack=(frame(function="a" * 500),) * 128, every=5)
    live = model.finish()
    assert len(gzip.decompress((tmp_path / "run.rec").read_bytes())) > 30e6
    assert as_json(replayed(tmp_path / "run.rec")) == as_json(live)


def save(model, path):
    model.recorder.save(file := RecordingFile(path))
    file.close()
    return replayed(path)


def test_saving_from_memory_keeps_everything_so_far_and_can_be_done_again(tmp_path):
    story = Story(model := RecordedModel(buffer=RecordingBuffer))
    story.stall(300)
    assert save(model, tmp_path / "first.rec").snapshot.loops[0].stalls.count == 1
    story.stall(200)
    assert as_json(save(model, tmp_path / "second.rec")) == as_json(model.finish())


def test_a_full_tape_drops_its_start_and_still_knows_the_loop_and_its_source(tmp_path):
    story = Story(model := RecordedModel(buffer=lambda header: RecordingBuffer(header, max_bytes=20_000)))
    model.apply(SourceRead(1, Excerpt(HANDLER.file, 10, 10, ("time.sleep(1)",))))
    story.stall(900)
    for _ in range(8000):
        story.steady(0.1)
    story.stall(300)
    snapshot = save(model, tmp_path / "run.rec").snapshot
    (stall,) = snapshot.loops[0].stalls.kept
    assert (stall.duration, stall.excerpt.text) == (300, "time.sleep(1)")
    assert 10_000 < snapshot.now - snapshot.start < 700_000
    assert "saved from memory" in snapshot.notices[0]
    assert (tmp_path / "run.rec").stat().st_size < 40_000


def holds(whole, part):
    """Later releases may add fields, and word their sentences better."""
    if isinstance(part, dict):
        return all(holds(whole[name], value) for name, value in part.items())
    return len(whole) == len(part) and all(map(holds, whole, part)) if isinstance(part, list) else whole == part


@pytest.mark.parametrize("name", ["format1-asyncio", "format1-uvloop", "format1-node"])
def test_recordings_of_earlier_releases_open_whole(name):
    """Never record these again: a new format adds files beside them."""
    report = replayed(FIXTURES / f"{name}.rec")
    assert holds(as_json(report), json.loads((FIXTURES / f"{name}.json").read_text()))
    assert not report.snapshot.notices
    assert "sleep" in report.snapshot.loops[0].stalls.sites[0].worst.excerpt.text
    lines = gzip.decompress((FIXTURES / f"{name}.rec").read_bytes()).count(b"\n")
    assert len(read_events(FIXTURES / f"{name}.rec")[1]) == lines - 1
