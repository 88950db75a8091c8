import itertools
import socket
import sys

import pytest

from looptop.sources.connections import ConnectionCounter
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow


def test_each_process_gets_its_own_count_and_a_dead_one_none(spawn):
    counter, changing = ConnectionCounter(), itertools.count()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket, time; kept = [socket.create_connection({listener.getsockname()}) for _ in range(%d)]"
        none, three = (spawn([sys.executable, "-c", f"{code % count}; time.sleep(60)"]) for count in (0, 3))
        wait_until(lambda: (counter.count(none.pid, 3), counter.count(three.pid, next(changing))) == (0, 3))
        three.kill()
        three.wait()
        wait_until(lambda: counter.count(three.pid, next(changing)) is None)
        assert counter.count(none.pid, 3) == 0
