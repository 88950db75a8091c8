"""A kind of loop is one entry of KINDS, and one that has none works too."""

import ast
import json
import re

import pytest

from looptop.model.code.loops import KINDS
from looptop.model.code.loops.kind import Fixes, LoopKind
from looptop.model.code.node import NODE
from looptop.model.code.python import PYTHON
from looptop.outputs.metrics import render_metrics
from looptop.outputs.report_file import render
from tests.support.processes import ROOT
from tests.support.story import HANDLER, PACKAGES, Story, frame

SOURCE = ROOT / "tui/looptop"
PYTHON_KINDS = {name for name, kind in KINDS.items() if kind.language == "python"}
IN_REQUESTS = (frame(f"{PACKAGES}/requests/api.py", 59, "request"), HANDLER)


def advice(runtime, stack=(HANDLER,), language="python", **how):
    story = Story(runtime=runtime, language=language)
    story.steady(1)
    return story.stall(300, stack, **how).advice


@pytest.mark.parametrize(
    ("runtime", "words"),
    [
        ("asyncio", "use httpx.AsyncClient or aiohttp, or await asyncio.to_thread(…)"),
        ("uvloop", "use httpx.AsyncClient or aiohttp, or await asyncio.to_thread(…)"),
        ("trio", "use httpx.AsyncClient, or await trio.to_thread.run_sync(…)"),
        ("gevent", "run monkey.patch_all() before all other imports"),
        ("curio", "use a client that yields to the loop, or a thread"),
    ],
)
def test_advice_is_in_the_words_of_the_loops_own_library(runtime, words):
    assert advice(runtime, IN_REQUESTS) == f"requests is synchronous: {words}."


@pytest.mark.parametrize(
    ("fixes", "foreign"),
    [
        (Fixes(), "async|await|aio|trio|gevent"),
        (KINDS["trio"].fixes, "asyncio|aio|create_async|sync_to_async|gevent"),
        (KINDS["gevent"].fixes, "async|await|aio|trio"),
    ],
    ids=["unknown", "trio", "gevent"],
)
def test_no_advice_names_what_works_only_on_another_loop(fixes, foreign):
    templates = [*PYTHON.advice.values(), *(blocker.advice for blocker in PYTHON.blockers), *fixes]
    assert [each for each in templates if re.search(foreign, each.format_map(fixes._asdict()))] == []


def test_nodes_advice_is_complete_as_it_stands():
    templates = [*NODE.advice.values(), *(blocker.advice for blocker in NODE.blockers)]
    assert [each.format() for each in templates] == templates


@pytest.mark.parametrize("language", ["python", "ruby"])
def test_a_kind_that_looptop_has_never_heard_of_is_blamed_advised_and_reported(language):
    story = Story(runtime="novel", language=language)
    story.steady(1)
    story.stall(300)
    story.stall(300, cpu_share=1)
    (loop,) = json.loads(render(".json", story.model.report(0)))["loops"]
    found = [(each["cause"], each["site"]["line"], each["advice"]) for each in loop["stalls"]]
    assert found == [("blocking-call", 10, Fixes().blocking_call), ("cpu", 10, Fixes().cpu)]
    assert 'runtime="novel"' in render_metrics(story.model.snapshot(), story.model.totals()).decode()
    assert "novel" in render(".html", story.model.report(0))


def test_one_entry_gives_a_kind_its_own_advice(monkeypatch):
    monkeypatch.setitem(KINDS, "curio", LoopKind("python", Fixes(http="use await curio.run_in_thread(…)")))
    assert advice("curio", IN_REQUESTS) == "requests is synchronous: use await curio.run_in_thread(…)."
    assert advice("curio") == Fixes().blocking_call


def strings(node):
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def modules(*folders):
    paths = [path for folder in folders for path in (SOURCE / folder).rglob("*.py")]
    assert paths
    return [(path, ast.parse(path.read_bytes())) for path in paths if "code/loops" not in str(path)]


@pytest.mark.parametrize(
    ("folders", "names"),
    # Elsewhere, "node" is the language of a process that is to be started or injected.
    [(["."], PYTHON_KINDS), (["model", "outputs", "ui"], set(KINDS))],
    ids=["anywhere", "past the sources"],
)
def test_nothing_branches_on_the_name_of_a_kind(folders, names):
    branches = [
        f"{path}:{node.lineno}"
        for path, tree in modules(*folders)
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.MatchValue) and names.intersection(strings(node))
    ]
    assert branches == []


def test_only_the_table_of_kinds_speaks_of_one():
    name = re.compile("|".join(PYTHON_KINDS))
    named = [(path, text) for path, tree in modules("model", "outputs") for text in strings(tree) if name.search(text)]
    assert named == []
