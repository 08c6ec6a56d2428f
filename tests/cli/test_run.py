import ast
import signal
import subprocess
import sys
from pathlib import Path

from gputui.tools import launch
from tests.standin import GIB, uuid
from tests.support import GPUTUI, host
from tests.terminal import eventually

RUN = [*GPUTUI, "run", "--"]
# The real torch, told that it has started CUDA: its own queue of start-up calls is run, on made-up figures.
TORCH_STARTS_CUDA = f"""
    import torch, types
    sizes = lambda now, peak: {{"all": {{"current": now << 30, "peak": peak << 30}}}}
    torch.cuda.device_count = lambda: 1
    torch.cuda.memory_stats_as_nested_dict = lambda _: {{"allocated_bytes": sizes(2, 4), "reserved_bytes": sizes(5, 5)}}
    torch.cuda.get_device_properties = lambda _: types.SimpleNamespace(uuid="{uuid(1)[4:]}")
    for call, _ in torch.cuda._queued_calls:
        if "TorchWatch" in call.__qualname__:
            call()
"""


def test_input_output_and_status_pass_through(gputui):
    result = gputui("run", "--", "sh", "-c", 'cat; echo "$1" >&2; exit 9', "sh", "--json", input="in")
    assert (result.stdout, result.stderr, result.returncode) == ("in", "--json\n", 9)
    assert gputui("run", "echo", "--", "-x").stdout == "-- -x\n"
    assert gputui("run", "--", "no-such-program").returncode == 127


def test_signals_and_the_locale_are_as_without_gputui(gputui, environment):
    probe = ["sh", "-c", "grep -E 'SigIgn|SigBlk' /proc/self/status; echo $LC_CTYPE"]
    plain = subprocess.run(probe, env=environment(LANG="C"), capture_output=True, text=True)
    assert gputui("run", "--", *probe, LANG="C").stdout == plain.stdout
    assert gputui("run", "--", "sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1


def test_the_hook_chains_to_another_sitecustomize_and_leaves_no_trace(gputui, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('theirs')")
    probe = "import sys, sitecustomize, os\nprint(sitecustomize.__file__, sys.path, 'torch' in sys.modules"
    probe += ", len(os.listdir('/proc/self/task')))"
    text = gputui("run", "--", sys.executable, "-c", probe, PYTHONPATH=str(tmp_path / "site")).stdout
    assert text.startswith(f"theirs\ntheirs\n{tmp_path}/site/") and text.endswith("False 1\n")
    assert launch.HOOK_FOLDER not in text


def test_the_hook_is_python_38():
    assert ast.parse(Path(launch.HOOK_FOLDER, "sitecustomize.py").read_text(), feature_version=(3, 8)).body


def test_apptainer_gets_the_hook_beside_the_users_own_binds():
    environment = launch.with_hook(launch.with_hook({"SINGULARITY_BIND": "/data"}))
    bind = f"{launch.HOOK_FOLDER}:{launch.HOOK_FOLDER}:ro,/data"
    assert environment == {"PYTHONPATH": launch.HOOK_FOLDER, "APPTAINER_BIND": bind, "SINGULARITY_BIND": bind}


def test_torchs_memory_appears_on_the_right_card(gputui, machine, job):
    pid = job(setup=TORCH_STARTS_CUDA, under=RUN).pid
    machine.run_on(0, {pid: GIB})
    machine.run_on(1, {pid: 6 * GIB})
    rows = eventually(lambda: (found := host(gputui("--json"))["processes"])[1]["torch"] and found)
    assert [row["torch"] for row in rows] == [
        None,
        {"ordinal": 0, "allocated": 2 * GIB, "reserved": 5 * GIB, "peak": 4 * GIB},
    ]
    assert "sitecustomize" not in gputui("dump", pid, "--full").stdout
