import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import distributed

from ..processes import run_python
from . import scenarios

ROOT = Path(__file__).parents[2]
ON_LOOPBACK = ["-launcher", "fork", "-localhost", "127.0.0.1", "-hosts", "127.0.0.1"]


def two_ranks(*arguments):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    environment = {name: x for name, x in os.environ.items() if name != "NTS_NUM_THREADS"}
    return subprocess.run(
        [mpiexec, *ON_LOOPBACK, "-n", "2", sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env={**environment, "UCX_TLS": "self,sm"},
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    job = two_ranks("-m", scenarios.__name__, folder)
    assert job.returncode == 0, job.stderr
    return [pickle.loads((folder / rank).read_bytes()) for rank in "01"]


def unwrapped(optimizer):
    return optimizer


@pytest.mark.parametrize("mode", ["eager", "jit"])
def test_two_ranks_equal_one_process_on_the_joint_batch(ranks, mode):
    alone = scenarios.adam(wrap=unwrapped)
    for first, second, expected in zip(ranks[0][mode], ranks[1][mode], alone, strict=True):
        np.testing.assert_array_equal(first, second)
        np.testing.assert_allclose(first, expected, 1e-5, strict=True)


def test_a_line_search_takes_the_same_path(ranks):
    for rank in ranks:
        np.testing.assert_allclose(rank["lbfgs"], scenarios.lbfgs(unwrapped), 1e-8)


def test_a_gradient_that_one_rank_lacks_is_zero_or_in_a_compiled_step_an_error(ranks):
    for rank in ranks:
        assert rank["unused"] == ("", [-1, -1])
        message, parameters = rank["unused in jit"]
        assert "the same parameters must have gradients" in message
        assert parameters == [1, 1]


def test_shards_broadcasts_and_layouts(ranks):
    assert [(x["size"], x["shard"]) for x in ranks] == [(2, [0, 1, 2]), (2, [3, 4])]
    for rank in ranks:
        assert rank["broadcast"] == [[[1], [1]]] * 3
        assert rank["image"] == ("NHWC", np.full((1, 2, 1, 3), 1.5).tolist())


def test_ranks_share_the_cores(ranks):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    assert [rank["threads"] for rank in ranks] == [max(1, cores // 2)] * 2


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit(3)", "another rank has ended"),
        ("raise SystemExit", "another rank has ended"),
    ],
)
def test_the_end_of_one_rank_ends_the_job(ending, message):
    script = f"import autograd_nts.distributed as d\nif d.rank() == 1: {ending}\nd.average(1.0)"
    job = two_ranks("-c", script)
    assert job.returncode != 0
    assert message in job.stderr


def test_an_exception_before_joining_ends_the_job():
    script = "import os, autograd_nts.distributed as d\n1 / int(os.environ['PMI_RANK'])\nd.rank()"
    job = two_ranks("-c", script)
    assert job.returncode != 0
    assert "ZeroDivisionError" in job.stderr


@pytest.mark.parametrize("ending", ["sys.exit(3)", "from mpi4py import MPI; raise SystemExit"])
def test_an_exit_before_joining_ends_the_job(ending):
    script = f"import os, sys, autograd_nts as nts\nif os.environ['PMI_RANK'] == '1': {ending}\n"
    job = two_ranks("-c", script + "nts.distributed.average(1.0)")
    assert job.returncode != 0
    assert "another rank has ended" in job.stderr


def test_ranks_that_never_join_and_their_children_end_well():
    child = "subprocess.run([sys.executable, '-c', 'import autograd_nts; exit()'], check=True)"
    job = two_ranks("-c", f"import subprocess, sys, autograd_nts; {child}; sys.exit()")
    assert (job.returncode, job.stderr) == (0, "")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2"}, "2 processes .* srun --mpi"),
        ({"MV2_COMM_WORLD_RANK": "2"}, "3 processes .* use the mpiexec"),
    ],
)
def test_processes_that_cannot_find_each_other_raise(variables, message):
    with pytest.raises(AssertionError, match=f"RuntimeError: {message}"):
        run_python("-c", "import autograd_nts as nts; nts.distributed.size()", **variables)


def test_one_process_in_a_batch_script_needs_no_mpi():
    script = "import sys, autograd_nts.distributed as d; print(d.size(), 'mpi4py' in sys.modules)"
    assert run_python("-c", script, SLURM_PROCID="0", SLURM_NTASKS="8") == "1 False\n"


def test_without_mpiexec_there_is_one_rank_and_no_mpi(run):
    assert (distributed.rank(), distributed.size()) == (0, 1)
    for found, expected in zip(scenarios.adam(run), scenarios.adam(wrap=unwrapped), strict=True):
        np.testing.assert_allclose(found, expected, 1e-6)
    assert "mpi4py" not in sys.modules


def test_attributes_are_the_optimisers():
    inner = nts.optim.SGD(scenarios.parameters(0), lr=0.1)
    optimizer = distributed.DataParallel(inner)
    optimizer.lr = 0.5
    optimizer.add_param_group({"params": scenarios.parameters(1), "lr": 0.2})
    assert [group["lr"] for group in inner.param_groups] == [0.5, 0.2]
    assert optimizer.state_dict().keys() == inner.state_dict().keys()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: distributed.DataParallel(nts.nn.Tanh()), TypeError, "wraps the optimiser"),
        (lambda: distributed.shard([1, 2], [1]), ValueError, r"lengths \[2, 1\]"),
        (lambda: distributed.broadcast(nts.ones(1), root=1), ValueError, "no rank 1 among 1"),
        (lambda: distributed.broadcast([np.ones(1)]), TypeError, "only tensors"),
        (lambda: distributed.average(1.0, samples=-1), ValueError, "must be a count"),
    ],
)
def test_misuse_names_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
