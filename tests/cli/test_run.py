import signal
import subprocess
import sys

from gputui.probe import launch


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


def test_apptainer_gets_the_hook_beside_the_users_own_binds():
    environment = launch.with_hook(launch.with_hook({"SINGULARITY_BIND": "/data"}))
    bind = f"{launch.HOOK_FOLDER}:{launch.HOOK_FOLDER}:ro,/data"
    assert environment == {"PYTHONPATH": launch.HOOK_FOLDER, "APPTAINER_BIND": bind, "SINGULARITY_BIND": bind}
