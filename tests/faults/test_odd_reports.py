"""A JSON report with odd values is refused in one sentence, or else gives every output and a comparison."""

import copy
import json
import random

import pytest

from looptop.model.diff.verdict import compare_runs
from looptop.outputs.diff import render_diff, render_diff_json
from looptop.outputs.json_report import NotAReportError, UnreadableReportError, parse_report
from looptop.outputs.report_file import render
from tests.support.processes import ROOT
from tests.support.recordings import replayed

pytestmark = pytest.mark.slow

ROUNDS = 150
SAVED = ROOT / "tests/compatibility/34845af"
ODD = {
    bool: [True, False],
    int: [0, 1, 10**12],
    float: [0, 1e-9, 1e12],
    str: ["", "\x1b[2J<b>"],
    list: [[]],
    dict: [None],
}


def mangle(node, chance, share):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        if key not in ("format", "cause", "certainty", "state", "origin", "shortage") and chance.random() < share:
            node[key] = chance.choice(ODD.get(type(node[key]), [None]))
        elif isinstance(node[key], dict | list):
            mangle(node[key], chance, share)


@pytest.mark.parametrize("age", ["older", "today's"])
def test_odd_values(age):
    text = (SAVED / "python.json").read_text() if age == "older" else render(".json", replayed(SAVED / "python.rec"))
    sound, fields, opened = parse_report(text.encode()), json.loads(text), 0
    for seed in range(ROUNDS):
        mangle(odd := copy.deepcopy(fields), chance := random.Random(seed), chance.choice([0.003, 0.01, 0.03]))
        try:
            report = parse_report(json.dumps(odd).encode())
        except (NotAReportError, UnreadableReportError):
            continue
        opened += 1
        outputs = [render(end, report) for end in (".txt", ".folded", ".speedscope.json", *[".html"] * (seed % 5 == 0))]
        for diff in (compare_runs(sound, report), compare_runs(report, sound), compare_runs(report, report)):
            outputs.append(render_diff(diff))
            json.loads(render_diff_json(diff), parse_constant=pytest.fail)
        assert not any("\x1b" in each for each in outputs), seed
    assert opened > ROUNDS / 5
