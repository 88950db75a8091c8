"""What is counted, followed and sampled, driven with made-up times and no clock."""

import pytest

from tests.support.node import evaluate

PARTS = """
    const { Budget } = require(AGENT + "/probes/budget"), { Counting } = require(AGENT + "/probes/routes/counting");
    const { Following } = require(AGENT + "/probes/routes/following");
    const { Figure, Mailbox } = require(AGENT + "/transport/mailbox");
    const { figures } = new Mailbox(), budget = new Budget(figures);
    /** A beat every 10 ms, and each second's requests at the start of its first `beats` beats. */
    function serve(from, seconds, perSecond, beats, onRequest, onBeat) {
      for (let at = from; at < from + seconds * 1000; at += 10) {
        if (at % 1000 < beats * 10) for (let n = 0; n < perSecond / beats; n++) onRequest();
        onBeat(at + 10);
      }
    }
"""
COUNTS = """
    const counting = new Counting(0), weights = [];
    const count = (from, rate, beats) => {
      serve(from, 20, rate, beats, () => weights.push(counting.weigh(false)), (at) => counting.onBeat(at));
      return weights.splice(0);
    };
"""


@pytest.mark.parametrize("beats", [100, 1], ids=["evenly", "in bursts"])
def test_a_thousand_requests_a_second_are_each_counted(node, tmp_path, beats):
    assert evaluate(node, tmp_path, f"{PARTS}{COUNTS} print(count(0, 1000, {beats}));") == [1] * 20_000


def test_past_that_one_stands_for_those_before_it_until_the_rate_falls(node, tmp_path):
    flood, calm = evaluate(node, tmp_path, f"{PARTS}{COUNTS} print([count(0, 6000, 100), count(20_000, 500, 100)]);")
    last = max(index for index, weight in enumerate(flood) if weight)
    assert sum(flood) == last + 1
    assert flood.count(0) > len(flood) / 2
    assert set(calm[500:]) == {1}


FOLLOWS = """
    const following = new Following(budget);
    following.configure("full"); // so that an older Node may use its hook
    const follow = (from, rate, beats) => {
      const admitted = [];
      serve(from, 10, rate, beats, () => admitted.push(following.admit()), (at) => following.onBeat(at, []));
      return admitted;
    };
    budget.spend("routes", 1000);
"""


@pytest.mark.parametrize("beats", [50, 1], ids=["evenly", "in bursts"])
def test_fifty_requests_a_second_are_followed_with_no_budget_left(node, tmp_path, beats):
    assert evaluate(node, tmp_path, f"{PARTS}{FOLLOWS} print(follow(0, 50, {beats}));") == [True] * 500


@pytest.mark.parametrize(
    ("trouble", "is_followed"),
    [("", False), ("following.noteSlow(10_000);", True), ("budget.noteTrouble(10_000);", True)],
)
def test_a_flood_of_quick_requests_is_followed_only_after_trouble(node, tmp_path, trouble, is_followed):
    source = f"""
        for (const at of [10_000, 1e6]) budget.onBeat(at);
        follow(0, 500, 100);
        {trouble}
        print(following.admit());
    """
    assert evaluate(node, tmp_path, PARTS + FOLLOWS + source) is is_followed


def test_in_a_flood_with_no_budget_left_only_those_after_a_stall_are_followed(node, tmp_path):
    source = "follow(0, 500, 100); following.onStall(); print([follow(10_000, 500, 100), follow(20_000, 50, 50)]);"
    flood, calm = evaluate(node, tmp_path, PARTS + FOLLOWS + source)
    assert flood == [True] * 100 + [False] * 4900
    assert all(calm[50:])


SPENDS = """
    /** The share of a core that each account is given over 1,000 s, if it spends whenever it may. */
    function shares(accounts, onBeat = () => {}) {
      const spent = Object.fromEntries(accounts.map((account) => [account, 0]));
      for (let at = 0; at < 1e6; at += 10) {
        onBeat(at);
        budget.onBeat(at);
        for (const account of accounts) {
          if (account === "profile" ? figures[Figure.PROFILE_SPENT_MS] >= figures[Figure.PROFILE_LIMIT_MS]
            : !budget.allows(account)) continue;
          if (account === "profile") figures[Figure.PROFILE_SPENT_MS] += 2;
          else budget.spend(account, 2);
          spent[account] += 2 / 1e6;
        }
      }
      return spent;
    }
"""


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('shares(["routes"])', {"routes": 0.003}),
        ('shares(["routes", "profile"])', {"routes": 0.0015, "profile": 0.0015}),
        ('shares(["waits"], (at) => budget.noteTrouble(at))', {"waits": 0.03}),
        ('shares(["waits"], () => budget.configure({ level: "auto", wanted: ["waits"] }))', {"waits": 0.1}),
        ('shares(["waits"], () => budget.configure({ level: "full", wanted: [] }))', {"waits": 0.2}),
    ],
    ids=["one takes what the others leave", "two share", "after trouble", "on screen", "full detail"],
)
def test_probes_share_a_fixed_part_of_a_core(node, tmp_path, source, expected):
    saved_up = 0.0002  # each account begins with some credit
    assert evaluate(node, tmp_path, f"{PARTS}{SPENDS} print({source});") == pytest.approx(expected, abs=saved_up)


def test_a_library_that_is_half_loaded_is_looked_for_at_once_and_then_ever_less_often(node, tmp_path):
    script = """
        let at = 0;
        require(AGENT + "/transport/protocol").now = () => at;
        const libraries = new (require(AGENT + "/probes/libraries").Libraries)(), looks = [], found = [];
        require.cache["/node_modules/late/index.js"] = {
          exports: "late",
          get loaded() { return looks.push(at) && at >= 60_000; },
        };
        libraries.whenLoaded({ name: "late", files: ["/late/index.js"] }, (exported) => found.push(exported));
        for (; at < 80_000; at += 10) libraries.onBeat(at);
        print([looks, found]);
    """
    looks, found = evaluate(node, tmp_path, script)
    assert looks[:3] == [0, 10, 30]
    assert len(looks) < 25
    assert found == ["late"]


def test_the_last_requests_of_a_burst_are_traced_too(node, tmp_path):
    source = """
        const { AsyncResource } = require("node:async_hooks"), { Timing } = require(AGENT + "/probes/routes/time");
        const traced = [];
        for (let burst = 0; burst < 100; burst++) {
          const timing = new Timing(budget, { addTrace: (position) => traced.push(Number(position)) });
          const detail = { level: "full", wanted: [], roots: [] };
          for (const each of [budget, timing]) each.configure(detail);
          const requests = Array.from({ length: 32 }, (_, position) => (
            { began: 0, endedAt: 1, inputAsyncId() {}, stage() {}, routeIfNamed: () => `${position}` }
          ));
          for (const request of requests) new AsyncResource("request").runInAsyncScope(() => timing.onBegin(request));
          for (const request of requests) timing.onEnd(request, true);
          timing.flush();
          timing.stop();
        }
        print(traced);
    """
    traced = evaluate(node, tmp_path, PARTS + source)
    assert traced.count(0) == 100
    assert {position // 8 for position in traced} == {0, 1, 2, 3}
