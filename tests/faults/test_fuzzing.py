"""Real streams, mangled at random from fixed seeds. Each gives a report or one sentence, and never a traceback."""

import gzip
import json
import os
import random
from contextlib import suppress

import pytest

from looptop.model import events
from looptop.model.model import Model
from looptop.model.settings import Settings
from looptop.outputs.report_file import render
from looptop.wire.framing import Decoder, Malformed, ProtocolError
from looptop.wire.messages import Hello
from tests.support.recordings import EPOCH, FIXTURES, is_readable, replayed

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
NUMBERS = [0, 1, -1, 1e-9, 0.5, 49.99, 1e4, 1e9, 1e13, 2**28 - 1, 2**63 - 1, 1e308]
TEXTS = ["", "/", "<", "\0", "\x1b[2J", "[/bold]", "{0}%s", "\n", "node:x", "file:///%", "é" * 4096]


@pytest.fixture(params=["asyncio", "node"])
def recorded(request):
    return gzip.decompress((FIXTURES / f"format1-{request.param}.rec").read_bytes()).splitlines()


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


def strange(chance, value):
    """Mostly of the same type, to get past the reader and into the model."""
    match value:
        case _ if chance.random() < 0.1:
            return chance.choice([None, [], {}, "x", 1])
        case bool():
            return not value
        case int() | float():
            return chance.choice([*NUMBERS, value * 2, value + 1000, value - 1000])
        case list():
            return chance.choice([[], value * 20, value[::-1]])
    return chance.choice(TEXTS)


def mangle(chance, lines):
    """Rare kinds of line are chosen as often as common ones."""
    items, kinds = [json.loads(line) for line in lines], {}
    for item in items:
        kinds.setdefault((item.get("event"), item.get("message", item).get("type")), []).append(item)
    for _ in range(chance.choice([1, 3, 10])):
        item = chance.choice(chance.choice(list(kinds.values())))
        owner, key = chance.choice(list(places(item)))
        owner[key] = strange(chance, owner[key])
        if chance.random() < 0.3:
            items.insert(chance.randrange(1, len(items)), item)
        if chance.random() < 0.2:
            del items[chance.randrange(1, len(items))]
    data = bytearray(b"".join(json.dumps(item).encode() + b"\n" for item in items))
    for _ in range(chance.choice([0, 0, 0, 5])):
        data[chance.randrange(len(data))] = chance.randrange(256)
    return bytes(data)


def assert_renders(report, seed):
    for suffix in (".json", ".txt", ".folded", ".html"):
        assert "\x1b" not in render(suffix, report), seed
    for loop in json.loads(render(".json", report), parse_constant=pytest.fail)["loops"]:
        assert loop["elu"] is None or 0 <= loop["elu"] <= 1, seed
        assert loop["heartbeats"]["seen"] <= loop["heartbeats"]["expected"], seed


def test_what_an_agent_sends(recorded):
    items = [json.loads(line) for line in recorded]
    sent = [item.get("hello") or item["message"] for item in items if item.get("event") in ("connected", "heard")]
    reports = 0
    for seed in range(ROUNDS):
        model = Model(Settings(), at := sent[0]["at"])
        with suppress(ProtocolError):
            for message in Decoder().feed(mangle(random.Random(seed), map(json.dumps, sent))):
                at += 30
                if isinstance(message, Hello):
                    model.apply(events.Connected(1, at, message.pid, message))
                elif not isinstance(message, Malformed):
                    model.apply(events.Heard(1, at, message))
                model.apply(events.Tick(at))
                if seed % 4 == 0:
                    model.snapshot()
            model.apply(events.Finished(at))
            assert_renders(model.report(EPOCH), seed)
            reports += model.loop_count > 0
    assert reports > ROUNDS / 2


def test_what_a_recording_holds(recorded, tmp_path):
    reports = 0
    for seed in range(ROUNDS):
        (tmp_path / "run.rec").write_bytes(gzip.compress(mangle(random.Random(seed), recorded), 1))
        if is_readable(tmp_path / "run.rec"):
            assert_renders(replayed(tmp_path / "run.rec"), seed)
            reports += 1
    assert reports > ROUNDS / 10
