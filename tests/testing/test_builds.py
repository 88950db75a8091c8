"""The marker, and --max-lag around a whole suite."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.processes import looptop, marked_line, write_program

pytestmark = pytest.mark.slow

PYTEST = [sys.executable, "-m", "pytest", "-q", "-rA", "--strict-markers", "-p", "no:cacheprovider"]
WIDE = {"COLUMNS": "200"}


def pytest_on(suite):
    return subprocess.run([*PYTEST, suite], cwd=suite.parent, capture_output=True, text=True, env=os.environ | WIDE)


def test_the_marker_guards_every_kind_of_test_and_no_fixture(tmp_path, runtime):
    source = f"""
        import unittest, pytest, pytest_asyncio, uvloop
        if {runtime == "uvloop"}:
            asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
        async def block():
            assert type(asyncio.get_running_loop()).__module__.startswith("{runtime}")
            time.sleep(0.3)  # blame
        @pytest_asyncio.fixture
        async def slow_fixture():
            time.sleep(1.2)
        @pytest.mark.asyncio
        @pytest.mark.max_lag(1000)
        async def test_calm(slow_fixture):
            await asyncio.sleep(0.05)
        @pytest.mark.asyncio
        async def test_unmarked():
            await block()
        @pytest.mark.asyncio
        @pytest.mark.max_lag(100)
        async def test_async():
            await block()
        @pytest.mark.max_lag(ms=100)
        def test_plain():
            run(block())
        @pytest.mark.max_lag(100)
        def test_thread():
            (thread := threading.Thread(target=run, args=[block()])).start()
            thread.join()
        @pytest.mark.max_lag(100)
        class TestCase(unittest.IsolatedAsyncioTestCase):
            async def test_unittest(self):
                await block()
        @pytest.mark.max_lag(100)
        def test_own_failure():
            run(block())
            raise KeyError("its own")
        @pytest.mark.max_lag
        def test_no_limit():
            pass
    """
    suite = write_program(tmp_path, source, runtime, "test_suite.py")
    output = pytest_on(suite).stdout
    assert set(re.findall(r"^PASSED \S+::(\w+)", output, re.MULTILINE)) == {"test_calm", "test_unmarked"}, output
    failed = dict(re.findall(r"^FAILED \S+::(\w+) - (.*)", output, re.MULTILINE))
    for name in ("test_async", "test_plain", "test_thread", "test_unittest"):
        assert f"test_suite.py:{marked_line(suite)} in block" in failed[name], output
    assert "its own" in failed["test_own_failure"]
    assert "needs a number of milliseconds" in failed["test_no_limit"]


@pytest.mark.quick
def test_a_suite_that_does_not_use_it_is_left_alone(tmp_path):
    source = """
        def test_nothing_is_loaded():
            ours = {name for name in sys.modules if name.startswith(("looptop", "msgspec", "textual"))}
            assert ours == {"looptop", "looptop.testing", "looptop.testing.plugin"}
            assert type(sys.set_asyncgen_hooks) is type(len)
    """
    done = pytest_on(write_program(tmp_path, source, name="test_suite.py"))
    assert done.returncode == 0, done.stdout


def test_max_lag_fails_a_passing_pytest_and_names_the_line(tmp_path, runtime):
    source = """
        from looptop.testing import watch_lag
        async def main():
            async with watch_lag(60_000):
                time.sleep(0.8)  # blame
        def test_it():
            run(main())
    """
    suite = write_program(tmp_path, source, runtime, "test_suite.py")
    done = looptop("run", "--max-lag", 100, "--", *PYTEST, suite, cwd=tmp_path)
    assert (done.returncode, "1 passed" in done.stdout) == (3, True), done.stderr
    assert f"{suite}:{marked_line(suite)} in main" in done.stderr.splitlines()[-1]


def test_max_lag_fails_a_passing_npm_test_and_names_the_line(tmp_path):
    (tmp_path / "package.json").write_text(json.dumps({"scripts": {"test": "node --test"}}))
    (suite := tmp_path / "shop.test.js").write_text("""
        require("node:test")("it", async () => {
          await new Promise((resolve) => setTimeout(resolve, 300));
          require("node:child_process").execFileSync("sleep", ["2"]); // blame
        });
    """)
    offline = os.environ | {"npm_config_update_notifier": "false"}
    done = looptop("run", "--max-lag", 100, "--", "npm", "test", cwd=tmp_path, env=offline)
    assert done.returncode == 3, done.stderr
    assert f"{suite}:{marked_line(suite)}" in done.stderr.splitlines()[-1]


def test_a_suite_that_takes_warnings_for_errors_still_passes(tmp_path):
    suite = write_program(tmp_path, "def test_it(): run(asyncio.sleep(0))", name="test_suite.py")
    # -p has pytest treat the package as it does when looptop is installed from a wheel.
    flags = "-p", "looptop_agent", "-p", "no:asyncio", "-W", "error"
    done = looptop("run", "--", *PYTEST, *flags, suite, cwd=tmp_path)
    assert (done.returncode, "warning" in done.stdout) == (0, False), done.stderr


def test_a_limit_that_checks_nothing_says_so(tmp_path):
    command = sys.executable, write_program(tmp_path, "run(asyncio.sleep(0.1))")
    assert "no loop outlasted --warmup" in looptop("run", "--max-lag", 9000, "--warmup", 60, "--", *command).stderr
    assert "--warmup" not in looptop("run", "--max-lag", 9000, "--warmup", 0.01, "--", *command).stderr
    assert "put it first" in looptop("run", *command, "--max-lag", 100).stderr


def test_a_modules_marker_passes_plain_tests_and_one_test_can_opt_out(tmp_path):
    source = """
        import pytest
        pytestmark = pytest.mark.max_lag(100)
        async def block():
            time.sleep(0.3)
        def test_plain():
            pass
        def test_guarded():
            run(block())
        @pytest.mark.max_lag(None)
        def test_opted_out():
            run(block())
        @pytest.mark.max_lag(100)
        def test_marked_itself_with_no_loop():
            pass
    """
    output = pytest_on(write_program(tmp_path, source, name="test_suite.py")).stdout
    assert set(re.findall(r"^PASSED \S+::(\w+)", output, re.MULTILINE)) == {"test_plain", "test_opted_out"}, output
    assert "2 failed" in output
