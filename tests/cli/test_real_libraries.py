import sys

import pytest

from tests.support.processes import ROOT, marked_line, watch

pytestmark = pytest.mark.slow

PROGRAM = ROOT / "tests/programs/real_libraries.py"


@pytest.mark.parametrize(
    ("name", "cause", "advice"),
    [
        ("fastapi_requests", "blocking-call", "httpx.AsyncClient"),
        ("aiohttp_hashing", "cpu", "Password hashing"),
        ("django_template", "cpu", "chunks"),
        ("sqlalchemy_sync", "cpu", "create_async_engine"),
        ("sqlalchemy_async", "cpu", "chunks"),
        ("pandas_apply", "cpu", "pandas"),
    ],
)
def test_the_right_line_cause_and_advice(tmp_path, runtime, name, cause, advice):
    stall = watch(tmp_path, sys.executable, PROGRAM, name, runtime).longest
    assert stall["site"], stall
    assert (stall["site"]["file"], stall["site"]["line"]) == (str(PROGRAM), marked_line(PROGRAM, name))
    assert (stall["cause"], stall["certainty"]) == (cause, "live")
    assert advice in stall["advice"]


def test_plain_handlers_that_fill_anyios_pool(tmp_path, runtime):
    findings = watch(tmp_path, sys.executable, PROGRAM, "fastapi_pool", runtime).loop["findings"]
    assert any("anyio pool's 40 threads" in finding["text"] for finding in findings)
