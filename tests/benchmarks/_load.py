"""Load for two servers that share a core with it, given so that both meet the same noise."""

import os
import random
import re
import socket
import struct
import time
from collections import deque
from contextlib import ExitStack

from tests.benchmarks._measure import cpu_seconds

CONNECTIONS = 16

_REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
_OK = b"HTTP/1.1 200"
_TIMEOUT = struct.pack("ll", 30, 0)
# A host's speed swings within tens of milliseconds, so the turns are shorter than that.
_TURN_S = 0.006
_LEAD_IN_S = 0.003  # not counted: the other server has just had the CPU's caches
_EXTRA_S = 0.016


class Client(ExitStack):
    """Keep-alive connections to one server, all of whose answers have the same length."""

    def __init__(self, server):
        super().__init__()
        self.pid = server.pid
        self._idle, self._asked = deque(), deque()
        for _ in range(CONNECTIONS):
            connection = self.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            # The kernel's timeout, since Python's own costs one more system call for each read.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _TIMEOUT)
            self._idle.append(connection)
            self._length = _length_of_answer(connection)

    def ask(self):
        """Does not wait for this answer, so a slow server does not slow the load."""
        if not self._idle:
            self._read()
        self._asked.append(connection := self._idle.popleft())
        connection.send(_REQUEST)

    def read_all(self):
        while self._asked:
            self._read()

    def saturate(self, seconds):
        """Asks on all connections at once, again and again. Returns the number of requests."""
        requests, end = 0, time.monotonic() + seconds
        while time.monotonic() < end:
            for _ in range(CONNECTIONS):
                self.ask()
            self._asked.reverse()  # waiting for the last answer first wakes this process only once
            self.read_all()
            requests += CONNECTIONS
        return requests

    def _read(self):
        self._idle.append(connection := self._asked.popleft())
        answer = connection.recv(self._length, socket.MSG_WAITALL)
        assert len(answer) == self._length, answer
        assert answer.startswith(_OK), answer


def _length_of_answer(connection):
    connection.sendall(_REQUEST)
    with connection.makefile("rb") as answer:
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            line = answer.readline()
            assert line, "The server hung up."
            head += line
        return len(head) + len(answer.read(int(re.search(rb"(?i)content-length: (\d+)", head)[1])))


def at_rate(clients, seconds, rate):
    """Each server's seconds of CPU for a request, and the rate that was kept. All of its CPU counts."""
    _schedule(clients, os.SCHED_OTHER)
    requests, gap = round(seconds * rate), 1 / rate / len(clients)
    before = [cpu_seconds(client.pid) for client in clients]
    began = due = time.monotonic()
    for _ in range(requests):
        for client in random.sample(clients, len(clients)):
            due += gap
            time.sleep(max(due - time.monotonic(), 0))
            client.ask()
    for client in clients:
        client.read_all()
    used = [cpu_seconds(client.pid) - earlier for client, earlier in zip(clients, before, strict=True)]
    return [each / requests for each in used], requests / (time.monotonic() - began)


def in_turns(clients, seconds, busiest=None):
    """Each server's seconds of CPU for a request at full load. Only the CPU in its own turns counts.

    `busiest` also gets load that is not counted, so that an agent in it sees a loop that is hardly ever idle.
    """
    # A server that is woken then waits until all the requests are sent, and serves them in one turn of its loop.
    _schedule(clients, os.SCHED_BATCH)
    used, requests = dict.fromkeys(clients, 0), dict.fromkeys(clients, 0)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for client in clients:
            client.saturate(_LEAD_IN_S)
            before = cpu_seconds(client.pid)
            requests[client] += client.saturate(_TURN_S)
            used[client] += cpu_seconds(client.pid) - before
            if client is busiest:
                client.saturate(_EXTRA_S)
    return [used[client] / requests[client] for client in clients]


def _schedule(clients, policy):
    """This thread and the servers' main threads. Threads that they start keep the usual policy."""
    for thread in (0, *(client.pid for client in clients)):
        os.sched_setscheduler(thread, policy | os.SCHED_RESET_ON_FORK, os.sched_param(0))
