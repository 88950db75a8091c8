import json

import jsonschema
import pytest

from looptop.outputs.speedscope import render_speedscope
from tests.support.node import MODULES
from tests.support.shop import busy_shop

SCHEMA = MODULES / "speedscope/dist/release/file-format-schema.json"


@pytest.fixture
def written():
    story = busy_shop()
    story.stall(300)
    story.steady(1)
    return json.loads(render_speedscope(story.model.report(0)))


def test_it_holds_the_profile_under_its_routes_and_the_stalls_under_their_causes(written):
    names = [frame["name"] for frame in written["shared"]["frames"]]
    busy, stalls = (
        {tuple(names[index] for index in stack): ms for stack, ms in zip(each["samples"], each["weights"], strict=True)}
        for each in written["profiles"]
    )
    assert busy["GET /rank", "handle", "handler", "score"] == 3000
    assert busy["unattributed",] == 200
    assert stalls == {("blocking-call", "handler"): 300}


@pytest.mark.skipif(not SCHEMA.exists(), reason="The speedscope package is not installed")
def test_it_fits_speedscopes_own_schema(written):
    schema = json.loads(SCHEMA.read_text())
    jsonschema.validate(written, schema)
    del written["profiles"][0]["unit"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(written, schema)
