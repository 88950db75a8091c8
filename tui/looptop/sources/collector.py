"""The thread that reads agents and looks at their processes. It is apart from the UI, so neither holds up the other."""

import itertools
import selectors
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import psutil
from msgspec.structs import replace

from looptop.errors import reason
from looptop.model.code.excerpt import Excerpt
from looptop.model.events import Connected, Disconnected, Event, Heard, Notice, Tick
from looptop.sources.clock import now
from looptop.sources.connections import ConnectionCounter
from looptop.sources.exits import ExitWatch
from looptop.sources.link import Link
from looptop.sources.observer import SILENT_MS, Observer
from looptop.sources.thread_probe import CALM_LOOK_EVERY_MS, HELD_UP_MS, LOOK_EVERY_MS
from looptop.wire.framing import ProtocolError
from looptop.wire.messages import Command, Sample, SetDetail, SetThreshold

_LAST_READS = 50
_FLUSH_WAIT_S = 0.4  # an unhurried Node.js agent reads its socket every 250 ms
_CLOSELY_WATCHED = 8
# Beyond this many connections, loops are told to doze even before they start. Otherwise their heartbeats might leave
# looptop no CPU to tell them.
_MAX_LINKS_WITHOUT_DOZING = 2 * _CLOSELY_WATCHED
# While all is calm, a tick may come this early to share a wake-up with a batch. Wake-ups are most of the idle cost.
_EARLY_TICK_MS = 15
_SLOWEST_LOOKS_MS = 400
_DOZING_LOOKS_MS = 2000
_ELSEWHERE = "The source is not shown: the process cannot be seen from here."


class Collector:
    """`emit` takes each event. `after_read` is called with a source, once all that it sent has been emitted."""

    def __init__(
        self, emit: Callable[[Event], None], after_read: Callable[[int], None], threshold_ms: float, detail: SetDetail
    ) -> None:
        self.failure: str | None = None  # why the latest link was given up
        self._emit, self._after_read = emit, after_read
        self._threshold_ms, self._detail = threshold_ms, detail
        self._selector = selectors.DefaultSelector()
        self._listener: socket.socket | None = None
        self._sources = itertools.count(1)
        self._links: dict[int, Link] = {}
        self._links_lock = threading.RLock()  # over adding links, and what they are told of the detail
        self._new_links: SimpleQueue[Link] = SimpleQueue()
        self._observers: dict[int, Observer] = {}
        self._helpers = ThreadPoolExecutor(3, "looptop-helper")
        self._connections = ConnectionCounter()
        self._exits = ExitWatch()
        self._tick_due = self._earliest_tick = now()
        self._may_skip_tick = False
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="looptop-collector", daemon=True)

    @property
    def links(self) -> list[Link]:
        return list(self._links.values())

    def listen(self, path: Path) -> None:
        """For agents that dial in."""
        path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(str(path))
        except OSError:
            listener.close()
            raise
        path.chmod(0o600)
        listener.listen(socket.SOMAXCONN)
        listener.setblocking(False)
        self._listener = listener
        self._selector.register(listener, selectors.EVENT_READ)

    def new_source(self) -> int:
        return next(self._sources)

    def add(self, connection: socket.socket, name: str, source: int | None = None) -> Link:
        """From any thread. The link is closed at once if that process has dialled in."""
        with self._links_lock:
            with suppress(OSError):  # the collector's thread tells of it
                self._accept_waiting()
            return self._admit(Link(source or self.new_source(), connection, name))

    def flush(self) -> None:
        """Wait briefly for the route counts and profiles that agents have not sent yet. From any other thread."""
        if self._detail.level == "off" or not self._thread.is_alive():
            return
        deadline = time.monotonic() + _FLUSH_WAIT_S
        asked = [link for link in self.links if link.running_loops]
        for link in asked:
            link.ask_to_flush()
        for link in asked:
            link.flushed.wait(max(deadline - time.monotonic(), 0))

    def send(self, source: int, command: Command) -> None:
        if link := self._links.get(source):
            link.send(command)

    def ask_for_detail(self, wanted: tuple[str, ...]) -> None:
        self._set_detail(wanted=wanted)

    def read_source(self, source: int, file: str, line: int, column: int) -> Excerpt:
        observer = self._observers.get(source)
        if observer is None:
            return Excerpt(file, line, problem=_ELSEWHERE, column=column)
        return observer.read_source(file, line, column)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Read what is still on its way, and hang up. The model is not told: its loops did not end."""
        if self._stopping:
            return
        self.flush()
        self._stopping = True
        if self._thread.is_alive():
            self._thread.join()
        for _ in range(_LAST_READS):
            if not self._turn():
                break
        with self._links_lock:
            for link in self.links:
                self._hang_up(link)
            if self._listener is not None:
                Path(self._listener.getsockname()).unlink(missing_ok=True)
                self._listener.close()
                self._listener = None
        self._exits.close()
        self._selector.close()
        self._helpers.shutdown(wait=False, cancel_futures=True)

    def _run(self) -> None:
        while not self._stopping:
            if len(self._observers) > _CLOSELY_WATCHED:  # waking for every batch of every agent would cost more
                time.sleep(max(self._tick_due - now(), 0) / 1000)
            elif not self._selector.select(max(self._tick_due - now(), 0) / 1000) and self._skip_tick():
                continue
            self._turn()

    def _skip_tick(self) -> bool:
        """Skips the look at /proc between two batches while all is well. A late wake-up is not skipped."""
        may_skip, self._may_skip_tick = self._may_skip_tick, False
        if not may_skip or now() - self._tick_due > HELD_UP_MS or not self._new_links.empty():
            return False
        self._tick_due += CALM_LOOK_EVERY_MS
        self._earliest_tick += CALM_LOOK_EVERY_MS
        return True

    def _turn(self) -> bool:
        """In this order, /proc's readings of a stall come before its late beat, and a tick follows all unread data."""
        at = now()
        while not self._new_links.empty():
            link = self._new_links.get()
            self._selector.register(link.connection, selectors.EVENT_READ, link)
        ticking = at >= self._earliest_tick
        # With many processes, each calm one is read less often, so the total cost stays the same.
        calm_ms = min(CALM_LOOK_EVERY_MS * max(len(self._observers) / _CLOSELY_WATCHED, 1), _SLOWEST_LOOKS_MS)
        looked = []
        for source, observer in self._observers.items() if ticking else ():
            link = self._links[source]
            if observer.wants_look(at, silence := link.silence(at)):
                looked.append(link)
                every_ms = _DOZING_LOOKS_MS if link.running_loops and link.is_dozing else calm_ms
                for event in observer.look(at, self._tick_due, silence, every_ms - _EARLY_TICK_MS):
                    self._emit(event)
        ready = self._selector.select(0)
        for key, _ in ready:
            if key.data is None:
                self._accept()
            else:
                self._read(key.data)
        for event in self._exits.exits(at):
            self._emit(event)
        for link in looked:
            if link.source in self._observers:
                self._observers[link.source].dump_if_silent(at, link.silence(at))
        if ticking:
            self._allow_dozing_if_many()
            self._plan_tick(at)
        if ticking or self._stopping:
            self._emit(Tick(at))
        return bool(ready)

    def _plan_tick(self, at: float) -> None:
        quiet_ms = max((link.silence(at) for link in self.links if link.source in self._observers), default=0)
        # After a skipped tick the next one must still come before py-spy is due.
        self._may_skip_tick = quiet_ms < CALM_LOOK_EVERY_MS and all(o.is_settled(at) for o in self._observers.values())
        if quiet_ms < SILENT_MS - LOOK_EVERY_MS:
            self._tick_due = at + CALM_LOOK_EVERY_MS
            self._earliest_tick = self._tick_due - _EARLY_TICK_MS
        else:
            self._tick_due = self._earliest_tick = at + LOOK_EVERY_MS

    def _allow_dozing_if_many(self) -> None:
        links = self.links
        loops = sum([len(link.running_loops) for link in links])
        if (doze := loops > _CLOSELY_WATCHED or len(links) > _MAX_LINKS_WITHOUT_DOZING) != self._detail.doze:
            self._set_detail(doze=doze)

    def _set_detail(self, **changes: object) -> None:
        with self._links_lock:
            if (detail := replace(self._detail, **changes)) != self._detail:
                self._detail = detail
                for link in self.links:
                    link.send(detail)

    def _admit(self, link: Link) -> Link:
        # Dialled links are taken while stopping too, since each holds all that its agent has said so far.
        if (self._stopping and not link.dialled_in) or any(link.duplicates(other) for other in self.links):
            link.close()
            return link
        link.send(SetThreshold(self._threshold_ms))
        link.send(self._detail)
        self._links[link.source] = link
        self._new_links.put(link)
        if len(self._links) > _MAX_LINKS_WITHOUT_DOZING:
            self._set_detail(doze=True)
        return link

    def _accept_waiting(self) -> None:
        with self._links_lock, suppress(BlockingIOError):
            while self._listener is not None:
                connection = self._listener.accept()[0]
                self._admit(Link(self.new_source(), connection, "A process", dialled_in=True))

    def _accept(self) -> None:
        try:
            self._accept_waiting()
        except OSError as error:  # the caller still waits, so trying again at once would spin
            self._emit(Notice(f"A process is not being watched: {reason(error)}. Raise the limit with ulimit -n."))
            time.sleep(LOOK_EVERY_MS / 1000)

    def _read(self, link: Link) -> None:
        try:
            observer = self._observers.get(link.source)
            for event in itertools.chain(observer.results() if observer else (), link.read()):
                if observer and isinstance(event, Heard) and isinstance(event.message, Sample):
                    if observer.is_settled(event.at):  # look at once, to tell the stall's time from the calm before it
                        self._tick_due = self._earliest_tick = min(self._tick_due, event.at)
                        self._may_skip_tick = False
                    observer.look_closely(event.at)
                self._emit(event)
                if isinstance(event, Connected) and link.local_pid:
                    self._exits.follow(link.source, link.local_pid)
                    with suppress(psutil.Error, OSError):  # it has gone, or we are out of descriptors
                        about = link.source, link.local_pid, event.hello
                        self._observers[link.source] = Observer(*about, self._helpers, self._connections)
        except ProtocolError as error:
            self.failure = f"{link.name} {error}"
            self._emit(Notice(self.failure))
        except EOFError:
            pass
        else:
            self._after_read(link.source)
            if observer := self._observers.get(link.source):
                observer.follow(link.running_loops.keys(), now())
            return
        self._emit(Disconnected(link.source, now()))
        self._exits.expect(link.source, now())
        self._hang_up(link)

    def _hang_up(self, link: Link) -> None:
        with suppress(KeyError):
            self._selector.unregister(link.connection)
        link.close()
        del self._links[link.source]
        if observer := self._observers.pop(link.source, None):
            observer.close()
