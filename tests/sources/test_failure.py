import threading

from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.outputs.health_check import check_health
from looptop.sources.collector import Collector
from tests.support.processes import wait_until


def test_a_thread_that_dies_is_told_and_fails_health(monkeypatch, capsys):
    def fail_once(self):
        monkeypatch.undo()
        raise RuntimeError("broken")

    monkeypatch.setattr(Collector, "_turn", fail_once)
    hook = threading.excepthook
    with Monitor(Settings()) as monitor:
        assert (
            "looptop-collector has stopped (RuntimeError: broken)" in wait_until(lambda: monitor.snapshot().notices)[0]
        )
        assert "no longer live" in check_health(monitor.snapshot())["reason"]
    assert (threading.excepthook, capsys.readouterr().err) == (hook, "")
