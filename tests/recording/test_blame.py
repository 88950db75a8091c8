"""Real runs, recorded once and judged afresh. The line to blame ends in a `blame` comment."""

import pytest

from looptop.model.cause import Cause
from tests.support.recordings import FIXTURES, replayed

RECORDED = sorted((FIXTURES / "blame").glob("*.rec"))


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
def test_the_cause_and_the_line(path):
    _, cause, has_line = path.stem.split(".")
    worst = replayed(path).snapshot.sites[0].worst
    assert worst.cause == cause
    assert worst.excerpt.text.endswith(" blame") if has_line == "line" else worst.site is None


def test_every_cause_that_a_program_can_have_is_among_them():
    assert {path.stem.split(".")[1] for path in RECORDED} == set(Cause) - {"starved", "suspended", "unknown"}
