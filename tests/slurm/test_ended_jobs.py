import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.model.cluster import Job
from gputui.slurm import endings, output

TORCHRUN = """[rank1]: ValueError: bad batch
E1225 failed (exitcode: 1) local_rank: 1
torch.distributed.elastic.multiprocessing.errors.ChildFailedError: train.py FAILED
srun: error: n1: task 0: Exited with exit code 1
"""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TORCHRUN, "[rank1]: ValueError: bad batch"),
        ("/var/spool/job7/slurm_script: line 4: pyton: command not found\n", "line 4: pyton: command not found"),
        ("epoch 1\nepoch 2\n", None),
    ],
)
def test_the_cause_is_the_telling_line_of_the_output(tmp_path, text, cause):
    (tmp_path / "out").write_text(text)
    assert endings.with_cause(Job("7", "7", "a", "FAILED", output=str(tmp_path / "out"))).cause == cause


def test_a_row_of_sacct():
    row = ["9", "8_1", "CANCELLED by 1001", "0:15", "gpu", "n1", "cpu=2,gres/gpu=4", "100", "160", "/home/me", "a|b"]
    job = endings.parse_accounted(row)
    assert (job.state, job.status, job.signal, job.gpus, job.ends) == ("CANCELLED", None, 15, 4, 160)
    assert (job.name, job.output) == ("a|b", "/home/me/slurm-8_1.out")


def test_the_tail_is_as_a_terminal_leaves_it(tmp_path):
    (tmp_path / "out").write_bytes(b"x" * 2**18 + b"\n 10%\r100%\r\n\x1b[1mloss\x1b[0m \xff --token Zq7w\n")
    assert output.tail(str(tmp_path / "out")) == ("100%", "loss \\xff --token ********")


@given(st.text("%jAx09\\/", max_size=10))
def test_any_pattern_gives_a_path_or_none(pattern):
    assert (output.path_of(pattern, "/w", {"j": "7", "x": "a"}) or "/").startswith("/")
