import pytest

from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.recording.player import Player
from looptop.recording.reader import Recording
from looptop.target import Target
from looptop.ui.app import Dashboard
from looptop.ui.replay import ReplayDashboard
from looptop.ui.widgets.scrubber import Scrubber
from tests.support.recordings import FIXTURES, replayed
from tests.ui.conftest import User


@pytest.fixture
def player():
    with Recording(FIXTURES / "format1-asyncio.rec") as recording:
        yield Player(recording, clock=lambda: 0)


@pytest.mark.parametrize("size", [(80, 24), (160, 45), (20, 6)])
async def test_the_keys_move_the_playhead(player, size):
    app = ReplayDashboard(player)
    async with app.run_test(size=size) as pilot:
        await pilot.press("space", "right")
        assert (app.view.snapshot.now - player.start, player.playing) == (pytest.approx(5000), False)
        await pilot.press("left", "greater_than_sign", "greater_than_sign", "less_than_sign")
        assert (app.view.snapshot.now, player.speed) == (pytest.approx(player.start), 2)
        await pilot.press("right_square_bracket", "right_square_bracket", "left_square_bracket")
        assert app.view.loop.stalls.current.site.function == "fetch_rates"
        await pilot.press("e")
        assert app.view.snapshot == player.report.snapshot
        await pilot.press("r")
        assert app.view.snapshot.loops == ()


async def test_a_stall_is_shown_with_its_source(player):
    app = ReplayDashboard(player)
    async with app.run_test(size=(80, 24)) as pilot:
        await pilot.press("right_square_bracket", "2")
        await (user := User(pilot, None)).sees("BLOCKED", "shop.py:9", "time.sleep(0.4)", "space Play", "UTC")
        assert user.text.count("┃") == len(player.marks) - 1


async def test_a_click_on_the_bar_seeks(player):
    app = ReplayDashboard(player)
    async with app.run_test(size=(80, 24)) as pilot:
        await pilot.click(Scrubber, offset=(37, 0))
        assert 0.4 < (player.position - player.start) / (player.end - player.start) < 0.6


async def test_a_key_saves_the_live_run_once_however_long_it_is_held(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = Target()
    target.ending = lambda: None
    with Monitor(Settings(), on_screen=True) as monitor:
        monitor.tell("Something to keep.")
        async with Dashboard(monitor, target).run_test() as pilot:
            pilot.app.simulate_key("v")
            await pilot.press("v")
    (saved,) = tmp_path.glob("looptop-*.rec")
    assert replayed(saved).snapshot.notices == ("Something to keep.",)
