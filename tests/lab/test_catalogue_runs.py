"""Every scenario, run for real: each shows what it promises, and looptop's diagnosis finds it."""

import re

import pytest

from tests.support.lab import NODE, open_bench

pytestmark = pytest.mark.slow

WORK = {"work_ms": 400}
SUM = "sqrt", "for "


@pytest.fixture(scope="module", params=["asyncio", "uvloop", NODE])
def bench(request):
    with open_bench(request.param) as bench:
        yield bench


def lag(run):
    return run.figures.lag.max


def timings(run):
    found = (re.search(r"([\d,.]+) ms$", line) for line in run.output)
    return [float(each[1].replace(",", "")) for each in found]


def assert_frozen(run):
    assert lag(run) > 0.8 * run.total


def assert_breathes(run, beside):
    assert run.figures.lag.p50 < lag(beside) / 4
    assert run.figures.seen > run.figures.expected / 8


def test_heavy_computing(bench):
    blocking, chunked = bench.pair("blocking", "chunked", **WORK)
    worker = bench.run("worker", **WORK)
    assert_frozen(blocking)
    assert blocking.figures.seen <= 4
    bench.assert_blamed(blocking, "cpu", SUM)
    assert_breathes(chunked, blocking)
    assert_breathes(worker, blocking)
    assert worker.result == blocking.result
    assert worker.figures.elu < 0.4 < chunked.figures.elu
    if bench.runtime != "node":
        thread = bench.run("thread", **WORK)
        assert thread.result == blocking.result
        assert 3 < thread.figures.lag.p50 < lag(blocking) / 4  # the GIL changes hands every 5 ms


def test_chunk_size(bench):
    coarse = bench.run("coarse-chunks", work_ms=1000, chunk_ms=250)
    tiny = bench.run("tiny-chunks", work_ms=1000, chunk_ms=0.001 if bench.runtime == "node" else 0.2)
    assert coarse.result == tiny.result
    assert coarse.total / 6 < lag(coarse) < coarse.total * 0.7
    bench.assert_blamed(coarse, "cpu", SUM)
    assert_breathes(tiny, coarse)
    assert tiny.total > coarse.total


def test_a_yield_that_is_not_one(bench):
    fake, chunked = bench.pair("fake-yield", "chunked", **WORK)
    assert_frozen(fake)
    assert_breathes(chunked, fake)
    bench.assert_blamed(fake, "microtasks" if bench.runtime == "node" else "cpu", SUM)


def test_queue_starvation_is_for_node_alone(bench):
    assert bool(bench.catalogue.named("next-tick")) == (bench.runtime == "node")
    if bench.runtime == "node":
        ticks, immediates = bench.pair("next-tick", "set-immediate", **WORK)
        assert timings(immediates)[0] * 3 < timings(ticks)[0]
        assert_breathes(immediates, ticks)
        bench.assert_blamed(ticks, "microtasks", SUM)


def test_big_json(bench):
    whole, lines = bench.pair("json-parse", "json-lines", mb=50 if bench.runtime == "node" else 20)
    small, _, large = timings(whole)
    assert large > 4 * small
    assert lag(whole) > 0.7 * large
    assert_breathes(lines, whole)
    bench.assert_blamed(whole, "cpu", ("json.loads", "JSON.parse"))


def test_regular_expression(bench):
    redos, safe = bench.pair("redos", "safe-regex", n=27 if bench.runtime == "node" else 23)
    assert timings(redos)[-1] > 2 * min(timings(redos)[:2])
    assert min(timings(safe)) * 100 < timings(redos)[-1]
    bench.assert_blamed(redos, "cpu", "pattern.")


def test_synchronous_io(bench):
    read, stream = bench.pair("sync-read", "stream-read", mb=3)
    assert_frozen(read)
    assert_breathes(stream, read)
    bench.assert_blamed(read, "blocking-call", ("file.read", "readFileSync"))
    sleep, awaited = bench.pair("sync-sleep", "awaited-io", wait_ms=400)
    assert sleep.figures.elu > 0.8 > 0.4 > awaited.figures.elu
    assert timings(sleep)[0] < sleep.total / 3
    assert awaited.total > 390
    bench.assert_blamed(sleep, "blocking-call", ("time.sleep", "Atomics.wait"))


def test_password_hashing(bench):
    on_loop, in_thread = bench.pair("sync-hash", "async-hash", hash_ms=250)
    assert_breathes(in_thread, on_loop)
    assert in_thread.figures.elu < 0.4 < on_loop.figures.elu
    bench.assert_blamed(on_loop, "cpu", "pbkdf2")


def test_starting_workers(bench):
    cold, pooled = bench.pair("cold-workers", "pooled-workers", jobs=6)
    assert cold.total > 1.5 * pooled.total


def test_thread_pool(bench):
    starved, limited = bench.pair("pool-starvation", "pool-limited", job_ms=40 if bench.runtime == "node" else 100)
    assert len(starved.output) == 2
    assert min(timings(starved)) > starved.total / 3
    assert max(timings(limited)) < limited.total / 3
    assert starved.figures.lag.p50 < min(timings(starved)) / 4


def test_garbage(bench):
    # The largest heap, so that the fastest machine stalls too.
    pause, light = bench.pair("gc-pause", "gc-light", thousands=8000 if bench.runtime == "node" else 6000)
    bench.assert_blamed(pause, "gc")
    assert light.figures.lag.p50 < lag(pause) / 4


@pytest.mark.parametrize("bench", [NODE], indirect=True)
def test_garbage_stalls_every_time_although_v8_has_room_to_spare(bench):
    for _ in range(4):
        bench.assert_blamed(bench.run("gc-pause", thousands=8000), "gc")


def test_overload(bench):
    backlog, limited = bench.pair("backlog", "backpressure", jobs=200)
    assert backlog.figures.seen >= 3  # it crept up, turn by turn
    assert_breathes(limited, backlog)
    assert bench.worst_stall(backlog).cause == "saturation"


def test_neighbours(bench):
    frozen, free = bench.pair("tickers", "tickers-worker")
    for line in frozen.output:
        _, second, third = map(float, re.findall(r"\d+\.\d", line))
        assert 3.9 < second <= third < second + 0.5
    for line in free.output:
        assert float(re.findall(r"\d+\.\d", line)[1]) < 3
    assert len(frozen.output) == len(free.output) == 2
    bench.assert_blamed(frozen, "cpu", ("while", "pass"))


def test_timer_driven_clients(bench):
    late, timely = bench.pair("late-batch", "timely-batch", work_ms=700)
    assert timings(late)[0] > 0.7 * late.total
    assert timings(timely)[0] < 0.6 * timely.total
    bench.assert_blamed(late, "cpu", SUM)


def test_order(bench):
    output = bench.run("callback-order").output
    if bench.runtime == "node":
        top, in_io = ([step.split(" (")[0] for step in line.split(": ")[1].split(" → ")] for line in output)
        assert top[:3] == in_io[:3] == ["sync", "nextTick", "promise"]
        assert set(top[3:]) == {"timer", "immediate", "I/O", "close"}
        assert in_io.index("immediate") < in_io.index("timer")
    else:
        assert (output[0], len(set(output))) == ("sync", 6)
        assert [step for step in output[1:] if step not in ("I/O", "call_later")] == [
            "task",
            "call_soon",
            "future callback",
        ]


def test_lost_errors(bench):
    pids = bench.demo.pids
    lost, handled = bench.pair("lost-error", "handled-error")
    assert re.search("never retrieved|unhandledRejection", lost.output[0])
    assert [line.split(":")[0] for line in handled.output] == ["The caller caught"]
    assert (bench.demo.pids, bench.demo.ending()) == (pids, None)
