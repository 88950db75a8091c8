"""Recordings of made-up events, and a look inside any recording."""

from looptop.errors import LooptopError
from looptop.model.events import Finished, Tick
from looptop.model.model import Model
from looptop.model.settings import Settings
from looptop.recording.file import RecordingFile
from looptop.recording.format import new_header
from looptop.recording.playback import Playback
from looptop.recording.reader import Recording
from looptop.recording.recorder import Recorder
from tests.support.processes import ROOT
from tests.support.story import START

FIXTURES = ROOT / "tests/recording/fixtures"
EPOCH = 1_900_000_000_000.0


class RecordedModel(Model):
    """Give it to a Story. It writes as a live run does, but by the story's clock."""

    def __init__(self, path=None, buffer=None, max_bytes=10**9, **settings):
        self.header = new_header(START, EPOCH, Settings(**settings))
        super().__init__(self.header.settings, START)
        self.told = []
        self._file = path and RecordingFile(path, max_bytes)
        self.recorder = Recorder(self.header, self._file, buffer and buffer(self.header), self.told.append)
        self._written_at = START

    def apply(self, event):
        self.recorder.add(event, matters := super().apply(event))
        if isinstance(event, Tick) and event.at - self._written_at >= 250:
            self._written_at = event.at
            self.recorder.flush()
        return matters

    def finish(self):
        self.apply(Finished(self.now))
        self.recorder.close()
        if self._file:
            self._file.close()
        return self.report(EPOCH)


def replayed(path):
    with Recording(path) as recording:
        return Playback(recording).play_to_end(lambda _: None)


def read_events(path):
    with Recording(path) as recording:
        return recording.header, [event for block in iter(recording.start().next_events, None) for event in block]


def is_readable(path):
    """By the reader alone. The model must then take all of it without an error."""
    try:
        return bool(read_events(path))
    except LooptopError:
        return False
