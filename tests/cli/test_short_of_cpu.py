"""Real programs that share one core with their own busy children."""

import sys

import pytest

from tests.support.processes import marked_line, watch, write_program

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of such waits")]

CROWDED = """
    import subprocess
    async def main():
        await asyncio.sleep(0.5)
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), {min(os.sched_getaffinity(0))})
        burn = "import time\\nend = time.monotonic() + 2.5\\nwhile time.monotonic() < end: pass"
        children = [subprocess.Popen([sys.executable, "-IS", "-c", burn]) for _ in range(8)]
        for thread in os.listdir("/proc/self/task"):
            os.setpriority(os.PRIO_PROCESS, int(thread), 19)
        await work()
        for child in children:
            child.wait()
    run(main())
"""


def test_children_that_take_the_cpu_are_named(tmp_path):
    work = """
    async def work():
        for _ in range(30):
            sum(range(50_000))
            await asyncio.sleep(0.01)
    """
    loop = watch(tmp_path, sys.executable, write_program(tmp_path, work.rstrip(" ") + CROWDED)).loop
    assert any("the app's own child processes" in each["advice"] for each in loop["stalls"]), loop["stalls"]
    assert not [each for each in loop["findings"] if each["rule"] in ("overloaded", "gc-pressure")]


def test_a_real_sleep_keeps_its_line(tmp_path):
    work = """
    async def work():
        await asyncio.sleep(0.1)
        time.sleep(0.6)  # blame
        await asyncio.sleep(0.1)  # or the wait for the children would be part of the same stall
    """
    program = write_program(tmp_path, work.rstrip(" ") + CROWDED)
    stalls = watch(tmp_path, sys.executable, program).loop["stalls"]
    assert ("blocking-call", marked_line(program)) in [
        (each["cause"], (each["site"] or {}).get("line")) for each in stalls
    ]
