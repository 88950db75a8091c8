import pytest
from hypothesis import given
from hypothesis import strategies as st

from looptop.wire import messages as wire
from looptop.wire.framing import MAX_LINE_BYTES, Decoder, Malformed, ProtocolError, encode

HELLO = wire.Hello(1, 42, 5.0, "python")
BEATS = wire.Beats(42, 5.0, ((10.5, 9.0), (11.0, None)))

times = st.floats(0, 1e12)
frames = st.builds(wire.Frame, st.text(max_size=20), st.integers(0, 10**6), st.text(max_size=20))
messages = st.one_of(
    st.builds(wire.Beats, st.just(1), times, st.lists(st.tuples(times, st.none() | times), max_size=4).map(tuple)),
    st.builds(wire.Sample, st.just(1), times, times, stack=st.lists(frames, max_size=3).map(tuple)),
    st.builds(wire.Dropped, st.integers(0, 10**9)),
)


def read(*lines):
    return list(Decoder().feed(encode(HELLO) + b"".join(lines)))[1:]


@given(st.lists(messages, max_size=6), st.integers(1, 64))
def test_messages_survive_any_split_of_the_bytes(sent, size):
    data, decoder = b"".join(map(encode, [HELLO, *sent])), Decoder()
    received = [message for at in range(0, len(data), size) for message in decoder.feed(data[at : at + size])]
    assert received == [HELLO, *sent]


@given(st.binary(max_size=200))
def test_junk_costs_only_its_own_lines(junk):
    *skipped, last = read(junk + b"\n", encode(BEATS))
    assert last == BEATS
    assert all(isinstance(each, Malformed) for each in skipped)


def test_unknown_types_and_fields_are_skipped_in_silence():
    assert read(b'{"type":"novelty"}\n', b'{"type":"dropped","count":2,"why":[1]}\r\n', b"\n") == [wire.Dropped(2)]


def test_a_flush_and_its_reply():
    assert encode(wire.Flush()) == b'{"type":"flush"}\n'
    assert read(b'{"type":"flushed"}\n') == [wire.Flushed()]


def test_a_field_that_an_older_agent_omits_differs_from_zero_and_from_an_empty_list():
    span = b'"loop":1,"since":1,"at":2'
    routes, told, untold = read(
        b'{"type":"routes",%s,"routes":[{"route":"a","failed":0,"abandoned":0},{"route":"b"}]}\n' % span,
        b'{"type":"delayed",%s,"routes":[["a",2]],"first":[]}\n' % span,
        b'{"type":"delayed",%s,"routes":[["a",2]]}\n' % span,
    )
    assert [(each.failed, each.abandoned) for each in routes.routes] == [(0, 0), (None, None)]
    assert (told.first, untold.first) == ((), None)
    assert read(*map(encode, (routes, told, untold))) == [routes, told, untold]


@pytest.mark.parametrize(
    "line",
    [
        b'{"type":"beats","loop":1,"since":-5,"beats":[]}',
        b'{"type":"beats","loop":1,"since":1e400,"beats":[]}',
        b'{"type":"beats","loop":1,"since":NaN,"beats":[]}',
        b'{"type":"beats"}',
        b'{"type":"loop","loop":1,"since":1,"thread":"\xff","runtime":"x"}',
        b'{"type":"dropped","deep":' + b"[" * 100_000,
        b"[]",
    ],
    ids=lambda line: repr(line[:50]),
)
def test_a_bad_message_is_reported(line):
    (result,) = read(line + b"\n")
    assert isinstance(result, Malformed)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'{"type":"hello","protocol":2}\n', "Upgrade looptop"),
        (b"HTTP/1.1 400 Bad Request\r\n", "malformed"),
        (encode(BEATS), "malformed"),
        (encode(HELLO) + b"x" * (MAX_LINE_BYTES + 1), "too long"),
    ],
    ids=["newer", "foreign", "no hello", "endless"],
)
def test_a_peer_that_is_no_agent_is_refused(data, words):
    with pytest.raises(ProtocolError, match=words):
        list(Decoder().feed(data))
