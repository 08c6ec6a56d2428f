import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.host import launchers
from gputui.host.identity import identify


def variables(text):
    return dict(entry.split("=") for entry in text.split())


SRUN = "SLURM_STEP_ID=0 SLURM_LOCALID=0 "
CASES = [
    ("", None),
    ("RANK=x", None),
    ("RANK=5 SLURM_PROCID=1", 5),
    ("RANK=1 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4 GROUP_RANK=0 NODE_RANK=1", 1),  # torchrun chose its own node order
    ("RANK=6 LOCAL_RANK=2 CROSS_RANK=1 NODE_RANK=1 WORLD_SIZE=8", 6),
    ("OMPI_COMM_WORLD_RANK=2", 2),
    ("OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=1 LOCAL_RANK=1", 5),
    ("HOROVOD_RANK=3 SLURM_PROCID=0", 3),
    ("PMIX_RANK=7", 7),
    ("MV2_COMM_WORLD_RANK=4", 4),
    ("PALS_RANKID=9", 9),
    ("JSM_NAMESPACE_RANK=11", 11),
    ("FLUX_TASK_RANK=2", 2),
    ("SLURM_PROCID=0 LOCAL_RANK=3", 3),
    ("SLURM_STEP_ID=0 SLURM_PROCID=6 SLURM_LOCALID=2 SLURM_NTASKS=8 LOCAL_RANK=2 NODE_RANK=1 WORLD_SIZE=8", 6),
    (SRUN + "SLURM_PROCID=0 SLURM_NTASKS=1 LOCAL_RANK=2 NODE_RANK=0 WORLD_SIZE=4", 2),
    (SRUN + "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_NNODES=2 LOCAL_RANK=0 NODE_RANK=1 WORLD_SIZE=8", 4),
    (SRUN + "SLURM_PROCID=1 PMIX_RANK=1 SLURM_NNODES=2 LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8", 5),
    ("RANK=0 LOCAL_RANK=3 NODE_RANK=0 WORLD_SIZE=4", 3),
    ("LOCAL_RANK=3 NODE_RANK=1 WORLD_SIZE=8", 7),
    ("LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8", None),  # 2 nodes of 4, or 4 of 2
    ("LOCAL_RANK=1 NODE_RANK=1", None),
]


@pytest.mark.parametrize(("text", "rank"), CASES)
def test_rank_of_a_process(text, rank):
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables(text)) as job:
        os.write(job.stdin.fileno(), b"x")
        job.stdout.read(1)
        assert identify(job.pid).rank == rank


@given(st.integers(1, 16), st.integers(1, 16), st.booleans(), st.data())
def test_lightnings_rank_is_right_or_unknown(nodes, per_node, under_srun, data):
    node, local = data.draw(st.integers(0, nodes - 1)), data.draw(st.integers(0, per_node - 1))
    text = f"NODE_RANK={node} LOCAL_RANK={local} WORLD_SIZE={nodes * per_node} "
    if under_srun:
        text += SRUN + f"SLURM_PROCID={node} SLURM_NTASKS={nodes} SLURM_NNODES={nodes}"
    rank = launchers.rank(variables(text))
    assert rank == node * per_node + local or (rank is None and not under_srun)


LIGHTNING = """
import os, subprocess, sys
os.environ.update(LOCAL_RANK="0", WORLD_SIZE="8")
others = [subprocess.Popen(["/bin/cat"], env=os.environ | {"LOCAL_RANK": str(rank)}) for rank in (1, 2, 3)]
print(os.getpid(), *(other.pid for other in others), flush=True)
for other in others:
    other.wait()
"""


@pytest.mark.parametrize("outer", ["", SRUN + "SLURM_PROCID=1 SLURM_NTASKS=2"])
def test_the_ranks_of_a_later_node_are_counted(outer):
    command, environment = [sys.executable, "-c", LIGHTNING], variables(f"NODE_RANK=1 {outer}")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as job:
        assert [identify(int(pid)).rank for pid in job.stdout.readline().split()] == [4, 5, 6, 7]
