"""The default number of threads, from files as Linux writes them."""

import sys

import pytest

from autograd_nts.runtime import cores, threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
NEW = "30 25 0:26 {root} {place} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
OLD = "37 36 0:33 {root} {place} rw,relatime - cgroup cgroup rw,cpu,cpuacct"
OTHER = "39 36 0:35 / {place}/sets rw,relatime - cgroup cgroup rw,cpuset"


def old(quota, folder=""):
    return {f"{folder}cpu.cfs_quota_us": quota, f"{folder}cpu.cfs_period_us": 100000}


CASES = {
    "docker --cpus 2": ("0::/", NEW, "/", {"cpu.max": "200000 100000"}, 2),
    "a fraction": ("0::/", NEW, "/", {"cpu.max": "50000 100000"}, 1),
    "rounded up": ("0::/", NEW, "/", {"cpu.max": "125000 50000"}, 3),
    "no limit": ("0::/", NEW, "/", {"cpu.max": "max 100000"}, 64),
    "above the cores": ("0::/", NEW, "/", {"cpu.max": "9900000 100000"}, 64),
    "on a parent": (
        "0::/pod/job",
        NEW,
        "/",
        {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "800000 100000"},
        3,
    ),
    "on a neighbour": ("0::/job", NEW, "/", {"other/cpu.max": "100000 100000"}, 64),
    "version 1": ("3:cpuset:/\n2:cpu,cpuacct:/a:b", OLD, "/", old(400000, "a:b/"), 4),
    "version 1 in docker": ("2:cpu,cpuacct:/docker/1f\n0::/", OLD, "/docker/1f", old(150000), 2),
    "version 1, no limit": ("2:cpu,cpuacct:/", OLD, "/", old(-1), 64),
    "unreadable": ("?", NEW, "/", {}, 64),
}


@pytest.mark.parametrize("case", CASES)
def test_threads_follow_the_quota(case, tmp_path, monkeypatch):
    groups, mount, root, limits, expected = CASES[case]
    mounts = f"{OTHER}\n{mount}".format(root=root, place=tmp_path)
    for name, text in {"cgroup": groups, "mountinfo": mounts, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "PROCESS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(threads, "_count", 0)
    monkeypatch.delenv("NTS_NUM_THREADS", raising=False)
    assert threads.get_num_threads() == expected
