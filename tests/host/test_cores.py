import os
import time

import pytest

from gputui.host.cgroups import cpu_quotas
from gputui.host.cores import Cores


@pytest.mark.parametrize(
    ("listing", "files", "cores"),
    [
        (b"0::/\n", {"cpu.max": "250000 100000\n"}, [2.5]),
        (b"0::/pod/box\n", {"pod/box/cpu.max": "max 100000\n", "pod/cpu.max": "50000 100000\n"}, [0.5]),
        (b"4:cpu,cpuacct:/docker/a\n", {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, [4]),
        (b"4:cpu,cpuacct:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
        (b"3:cpuset:/\n1:name=systemd:/\n", {"cpu.max": "1 1"}, []),
    ],
)
def test_quotas_of_both_versions(tmp_path, listing, files, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted({quota.cores for quota in cpu_quotas(listing, str(tmp_path))}) == cores


def test_a_core_that_a_neighbour_fills_is_not_idle(spawn):
    sleeper, neighbour = spawn("sleep", "600"), spawn("sh", "-c", "while :; do :; done")
    for process in (sleeper, neighbour):
        os.sched_setaffinity(process.pid, {min(os.sched_getaffinity(0))})
    cores = Cores(sleeper.pid)
    time.sleep(0.3)
    assert cores.count == 1 and cores.idle() < 0.5


def test_a_process_that_is_gone_has_no_cores():
    cores = Cores(2**22 + 1)
    assert (cores.count, cores.idle()) == (None, None)
