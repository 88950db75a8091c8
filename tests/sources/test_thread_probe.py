import sys

import psutil
import pytest

from looptop.sources.thread_probe import ThreadProbe
from tests.support.processes import wait_until


@pytest.mark.parametrize(("span", "is_stopped"), [(100, True), (2000, False)], ids=["one look left out", "dozing"])
def test_a_stop_shows_at_once_after_a_look_was_left_out_but_claims_no_long_span(spawn, span, is_stopped):
    app = spawn([sys.executable, "-c", "while True: print(input(), flush=True)"])
    print("ready", file=app.stdin, flush=True)
    app.stdout.readline()
    probe = ThreadProbe(1, app.pid, app.pid, None, at=0)
    print("x" * 20_000, file=app.stdin, flush=True)
    app.stdout.readline()
    (process := psutil.Process(app.pid)).suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    (reading,) = probe.read(at=span, due=span, silent=True)
    probe.close()
    assert reading.cpu > 0
    assert (reading.stopped > 0) == is_stopped


def test_the_silence_of_a_process_that_is_being_torn_down_is_not_its_loops_doing(spawn):
    app = spawn([sys.executable, "-c", "input()"])
    probe = ThreadProbe(1, app.pid, app.pid, None, at=0)
    app.kill()
    wait_until(lambda: psutil.Process(app.pid).status() == psutil.STATUS_ZOMBIE)
    (reading,) = probe.read(at=200, due=200, silent=True)
    probe.close()
    assert (reading.stopped, reading.cpu, reading.in_call) == (200, 0, 0)
