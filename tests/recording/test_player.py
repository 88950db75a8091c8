import pytest

from looptop.recording.player import Player
from looptop.recording.reader import Recording
from tests.support.recordings import RecordedModel
from tests.support.story import START, Story, frame

STALLS = 260  # more than a snapshot keeps


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    story = Story(model := RecordedModel(path := tmp_path_factory.mktemp("player") / "run.rec"))
    for number in range(STALLS):
        for _ in range(60):
            story.steady(0.1)
        story.stall(400 if number % 2 else 80, stack=(frame(line=number + 1),))
    story.steady(1)
    model.finish()
    with Recording(path) as opened:
        yield opened


def test_it_plays_at_the_chosen_speed_and_pauses(recording):
    seconds = [0]
    player = Player(recording, clock=lambda: seconds[0])

    def after(wait):
        seconds[0] += wait
        return player.snapshot().now - START

    assert [after(5), after(0.25)] == [0, 250]
    player.change_speed(2)
    assert after(0.25) == 1250
    player.toggle()
    assert after(0.25) == 1250
    player.seek(float("inf"))
    assert player.snapshot() == player.report.snapshot
    player.toggle()
    assert (after(0.25), player.playing) == (0, True)


def test_a_moment_looks_the_same_from_either_side(recording):
    read = []
    player = Player(recording, read.append)
    assert read == sorted(read)
    assert read[0] < recording.size / 10 < recording.size * 0.99 < read[-1]
    player.toggle()
    moments = [START + share * (player.end - START) for share in (0.01, 0.3, 0.6, 0.95)]
    forwards = [player.seek(at) or player.snapshot() for at in moments]
    backwards = [player.seek(at) or player.snapshot() for at in reversed(moments)]
    assert [snapshot.now for snapshot in forwards] == moments
    assert forwards == backwards[::-1]
    assert forwards[1].loops[0].stalls.count == pytest.approx(0.3 * STALLS, abs=1)


def test_every_stall_can_be_jumped_to(recording):
    player = Player(recording)
    lines = []
    while player.jump_to_stall(1):
        lines.append(player.snapshot().loops[0].stalls.kept[-1].site.line)
    assert lines == list(range(1, STALLS + 1))
    assert player.snapshot().loops[0].stalls.current.duration > 350
    assert player.jump_to_stall(-1)
    assert (player.snapshot().loops[0].stalls.kept[-1].site.line, player.playing) == (STALLS - 1, False)
