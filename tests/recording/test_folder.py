"""--record DIR --keep."""

import json
import shutil
import sys
import time
from datetime import datetime

import psutil
import pytest

from looptop.errors import LooptopError
from looptop.model.events import Finished, OutsideThread, Tick
from looptop.model.model import Model
from looptop.model.settings import Settings
from looptop.outputs.report_file import render
from looptop.recording.file import RecordingFile
from looptop.recording.folder import Keep, RecordingFolder
from looptop.recording.format import new_header
from looptop.recording.recorder import Recorder
from looptop.recording.segments import list_segments
from tests.model.test_bounds import size_of
from tests.support.processes import LOOPTOP, assert_one_sentence, looptop, wait_until, write_program
from tests.support.recordings import EPOCH, FIXTURES, replayed
from tests.support.story import HANDLER, START, Story, frame

MINUTE, HOUR = 60_000, 3_600_000


class KeptModel(Model):
    """Records into a folder, by a story's clock."""

    def __init__(self, path, keep, epoch=EPOCH, thinks=True, start=START):
        super().__init__(Settings(), start)
        self.told, self._thinks, self._written_at = [], thinks, start
        self.folder = RecordingFolder(path, keep)
        self.recorder = Recorder(new_header(start, epoch, Settings()), self.folder, None, self.told.append)

    def apply(self, event):
        self.recorder.add(event, self._thinks and super().apply(event))
        if isinstance(event, Tick) and event.at - self._written_at >= 250:
            self._written_at = event.at
            self.recorder.flush()

    def finish(self):
        self.apply(Finished(self._written_at + 250 if not self._thinks else self.now))
        self.recorder.close()
        self.folder.close()


def record(path, keep, seconds, epoch=EPOCH):
    story = Story(model := KeptModel(path, keep, epoch))
    for second in range(seconds):
        story.steady(0.6)
        story.stall(290, (frame(line=second + 1),))
    model.finish()
    return model


def size(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_a_folder_reads_as_the_run_did_and_each_segment_opens_by_itself(tmp_path):
    model = record(tmp_path, Keep(ms=21_700), 20)
    assert render(".json", replayed(tmp_path)) == render(".json", model.report(EPOCH))
    alone = [replayed(path).snapshot for path in sorted(tmp_path.iterdir())]
    assert len(alone) >= 8
    assert all(len(each.loops) == 1 and not each.notices for each in alone)
    assert {stall.site.line for each in alone for stall in each.loops[0].stalls.kept} == set(range(1, 21))


def test_a_hang_keeps_its_line_after_the_segment_that_named_it_has_gone(tmp_path):
    story = Story(model := KeptModel(tmp_path, Keep(ms=5000)))
    story.steady(1)
    story.sample(50)
    for late in range(100, 30_000, 100):
        story.sample(late, stack=None)
    model.finish()
    assert not list(tmp_path.glob("*-000001-*"))
    assert replayed(tmp_path).snapshot.loops[0].stalls.current.site.line == HANDLER.line


@pytest.mark.slow
@pytest.mark.parametrize("has_stopped", [False, True])
def test_a_hang_that_holds_the_gil_outlasts_the_segment_it_began_in(tmp_path, has_stopped):
    story = Story(model := KeptModel(tmp_path, Keep(ms=5000)))
    story.steady(1)
    story.beat((10, 10), running=not has_stopped)
    for _ in range(30):
        story.silence(1000, cpu=1)
        story.dump(OutsideThread(7, "MainThread", True, (HANDLER,)))
    model.finish()
    assert not list(tmp_path.glob("*-000001-*"))
    stalls = [each.loops[0].stalls.current for each in (model.snapshot(), replayed(tmp_path).snapshot)]
    live, kept = (stall and (stall.site.line, stall.cause, stall.duration) for stall in stalls)
    assert (kept, live is None) == (live, has_stopped)


@pytest.mark.parametrize("keep", [Keep(ms=10 * HOUR), Keep(size=60_000)], ids=["time", "size"])
def test_a_week_holds_disk_and_memory_flat(tmp_path, keep):
    """Every five minutes: a stall at a new line, and a new short process."""
    story, days = Story(model := KeptModel(tmp_path, keep, thinks=False)), []
    for step in range(7 * 288):
        story.beat((5 * MINUTE, 0))
        story.sample(55, (frame(line=step + 1),))
        story.beat((70, 0))
        Story(model, source=step + 2, pid=step + 100, now=story.now).disconnect()
        assert size(tmp_path) <= keep.size
        if step % 288 == 287:
            days.append((size(tmp_path), size_of([model.folder._introductions, model.folder._sizes])))
    model.finish()
    for figures in zip(*days[1:], strict=True):
        assert max(figures) < 1.3 * min(figures)
    if keep.size == float("inf"):
        kept = replayed(tmp_path).snapshot
        assert 10 * HOUR <= kept.now - kept.start <= 13 * HOUR


def test_a_restart_goes_on_in_the_folder_and_only_its_own_files_are_removed(tmp_path):
    others = [tmp_path / name for name in ("notes.txt", "night.rec", "looptop-000001-20200101T000000Z.rec")]
    for path in others:
        shutil.copy(FIXTURES / "format1-node.rec", path)
    record(tmp_path, Keep(ms=MINUTE), 5)
    record(tmp_path, Keep(ms=MINUTE), 5, EPOCH + 10_000)
    assert [loop.stalls.count for loop in replayed(tmp_path).snapshot.loops if loop.pid == 42] == [5, 5]
    record(tmp_path, Keep(ms=1000), 5, EPOCH + HOUR)
    assert all(path.exists() for path in others)
    assert len([loop for loop in replayed(tmp_path).snapshot.loops if loop.pid == 42]) == 1


@pytest.mark.parametrize("keep", [Keep(ms=HOUR), Keep(size=10**6), Keep(ms=30_000)], ids=["1h", "1MB", "30s"])
def test_runs_of_one_boot_share_their_epoch_and_are_all_reported(tmp_path, keep):
    for run in range(4):
        start = START + run * 6000
        story = Story(model := KeptModel(tmp_path, keep, start=start), pid=run + 1, now=start)
        for _ in range(4):
            story.steady(0.8)
            story.stall(200)
        model.finish()
    loops = replayed(tmp_path).snapshot.loops
    assert [(loop.pid, loop.stalls.count) for loop in loops] == [(1, 4), (2, 4), (3, 4), (4, 4)]


@pytest.mark.parametrize("step", [-24 * HOUR, 24 * HOUR], ids=["back", "on"])
def test_a_step_of_the_wall_clock_changes_the_names_and_not_what_is_kept(tmp_path, monkeypatch, step):
    story, real_time = Story(model := KeptModel(tmp_path, Keep(ms=10_000))), time.time
    for second in range(15):
        story.steady(1)
        if second == 12:
            monkeypatch.setattr(time, "time", lambda: real_time() + step / 1000)
    model.finish()
    kept = replayed(tmp_path).snapshot
    assert (len(kept.loops), kept.notices) == (1, ())
    assert 10_000 <= kept.now - kept.start <= 14_000
    last = list_segments(tmp_path)[-1]
    assert last.began == pytest.approx(EPOCH + story.now + step, abs=3000)
    assert datetime.fromisoformat(replayed(last.path).started_at).timestamp() * 1000 == pytest.approx(
        last.began, abs=2000
    )


@pytest.mark.parametrize("seconds_a_run", [30, 3], ids=["one long run", "many short runs"])
def test_segments_from_before_the_clock_was_set_back_are_removed_in_their_turn(tmp_path, seconds_a_run):
    record(tmp_path, Keep(ms=10_000), 5, EPOCH + 24 * HOUR)
    from_the_future = list(tmp_path.iterdir())
    record(tmp_path, Keep(ms=10_000), 2)
    assert all(path.exists() for path in from_the_future)
    for second in range(3, 33, seconds_a_run):
        record(tmp_path, Keep(ms=10_000), seconds_a_run, EPOCH + second * 1000)
    assert not any(path.exists() for path in from_the_future)
    assert len(list(tmp_path.iterdir())) < 20


def test_it_goes_on_once_the_disk_has_room_again(tmp_path, monkeypatch):
    story = Story(model := KeptModel(tmp_path, Keep(ms=HOUR)))
    story.steady(1)

    def full(*_):
        raise LooptopError("stopped") from OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(RecordingFile, "write", full)
        for _ in range(25):
            story.steady(1)
    for _ in range(11):
        story.steady(1)
    story.stall(300)
    model.finish()
    assert "paused: no space left" in model.told[0]
    assert [stall.site.line for loop in replayed(tmp_path).snapshot.loops for stall in loop.stalls.kept] == [10]


@pytest.mark.slow
def test_it_is_read_while_written_and_a_kill_loses_nothing_that_was_written(tmp_path, spawn):
    program = write_program(tmp_path, "print(os.getpid(), flush=True); run(asyncio.sleep(60))")
    folder, flags = tmp_path / "deep/flight", ["--keep", "5s", "--", sys.executable, program]
    process = spawn([*LOOPTOP, "run", "--record", folder, *flags])
    app = psutil.Process(int(process.stdout.readline()))
    try:
        wait_until(lambda: list(folder.glob("*-000003-*")))
        wait_until(lambda: any(loop.lag.overall.seen for loop in replayed(folder).snapshot.loops))
        assert_one_sentence(looptop("run", "--record", folder, *flags), 1, "another looptop")
        done = looptop("report", folder, "--json")
        assert json.loads(done.stdout)["loops"][0]["heartbeats"]["seen"]
        assert "still being written" in done.stderr
        asked_at = time.monotonic() * 1000
        wait_until(lambda: replayed(folder).snapshot.now > asked_at)
        process.kill()
        process.wait()
    finally:
        app.kill()
    (folder / "looptop-000999-20990101T000000Z.rec").touch()  # as a kill may leave it
    assert replayed(folder).snapshot.now > asked_at
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--keep 2h", 2, "Add --record"),
        ("--record . ", 1, "add --keep"),
        ("--record new --keep 200", 2, "with its unit"),
        ("--record new --keep 200M", 2, "with its unit"),
        ("--record /etc/passwd --keep 2h", 1, "needs a folder"),
        ("--record new --keep 2h", 1, "no such command"),
    ],
)
def test_bad_usage_leaves_nothing(tmp_path, flags, status, words):
    assert_one_sentence(looptop("run", *flags.split(), "no-such-command", cwd=tmp_path), status, words)
    assert list(tmp_path.iterdir()) == []
