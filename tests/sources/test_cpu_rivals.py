"""Who has the CPU: quotas from made-up cgroup folders, and children from real processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from looptop.model.events import ThreadReading
from looptop.processes.cgroups import Quota, cpu_folders, read_quotas
from looptop.sources.clock import now
from looptop.sources.cpu_rivals import CpuRivals
from tests.support.processes import wait_until

VERSION_2 = {
    "cgroup": "0::/pods/shop/app\n",
    "mountinfo": "1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 / {0}/fs rw shared:4 - cgroup2 cgroup2 rw\n",
    "fs/pods/shop/app/cpu.max": "max 100000\n",
    "fs/pods/shop/app/cpu.stat": "throttled_usec 0\n",
    "fs/pods/shop/cpu.max": "50000 100000\n",
    "fs/pods/shop/cpu.stat": "usage_usec 9\nthrottled_usec 250000\n",
}
VERSION_1_IN_A_CONTAINER = {
    "cgroup": "5:cpuset:/\n4:cpu,cpuacct:/docker/4f\n0::/\n",
    "mountinfo": "2 1 0:2 / {0}/v2 rw - cgroup2 none rw\n3 1 0:3 /docker/4f {0}/fs ro - cgroup none rw,cpu,cpuacct\n",
    "fs/cpu.cfs_quota_us": "50000\n",
    "fs/cpu.cfs_period_us": "100000\n",
    "fs/cpu.stat": "nr_throttled 3\nthrottled_time 250000000\n",
}


@pytest.mark.parametrize(
    ("files", "quotas"),
    [
        (VERSION_2, [Quota(0.5, 250)]),
        (VERSION_1_IN_A_CONTAINER, [Quota(0.5, 250)]),
        (VERSION_1_IN_A_CONTAINER | {"fs/cpu.cfs_quota_us": "-1\n"}, []),
        (VERSION_2 | {"cgroup": "0::/../pods/shop\n"}, []),
    ],
    ids=["a parent's, in version 2", "version 1", "no limit", "outside our namespace"],
)
def test_the_quotas_that_bind_a_process_are_found(tmp_path, files, quotas):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(tmp_path))
    assert list(read_quotas(cpu_folders(tmp_path, own=tmp_path))) == quotas


PARENT = """
import subprocess, sys
burn = "import time\\nwhile time.process_time() < 0.2: pass\\nprint(flush=True)\\n"
input()
subprocess.run([sys.executable, "-c", burn], stdout=subprocess.DEVNULL)
subprocess.run(["sh", "-c", '"$@"; :', "sh", sys.executable, "-c", burn + "input()"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_children_that_have_ended_and_living_grandchildren_both_count():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PARENT], **pipes) as parent, ThreadPoolExecutor(1) as helpers:
        rivals = CpuRivals(1, parent.pid, helpers)
        helpers.submit(int).result()
        print(file=parent.stdin, flush=True)
        parent.stdout.readline()
        assert not list(rivals.results())
        rivals.hear([ThreadReading(1, 1, 0, 50, run_delay=40)], now())
        (reading,) = wait_until(lambda: list(rivals.results()))
        print(file=parent.stdin, flush=True)
    assert reading.children_cpu >= 360
    assert reading.own_cpu < 200
    assert reading.cores <= len(os.sched_getaffinity(0))
