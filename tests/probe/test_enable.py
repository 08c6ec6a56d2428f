"""`gputui enable`, on real environments."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.probe.jobs import EVERY_PYTHON, MODEL, TRAIN, costliest, lines, stepping
from tests.support import NOBODY, RUN, as_user

INERT = """
import os, sys
print([name for name in sys.modules if "gputui" in name], "ctypes" in sys.modules, len(sys._current_frames()))
"""
PACKAGES_OF = "import sysconfig; print(sysconfig.get_paths()['purelib'])"


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def make_environment(folder, python):
    """One that borrows the packages of `python`, torch among them."""
    output(python, "-m", "venv", "--without-pip", folder)
    packages = Path(output(folder / "bin/python", "-c", PACKAGES_OF))
    (packages / "borrowed.pth").write_text(output(python, "-c", PACKAGES_OF))
    return folder / "bin/python", packages


@pytest.fixture
def env(tmp_path):
    return make_environment(tmp_path / "my env", Path(sysconfig.get_path("scripts"), "python"))


def printed(spawn, python, script):
    return spawn(python, "-c", script).communicate(timeout=60)


@EVERY_PYTHON
def test_a_job_of_an_enabled_environment_can_be_measured(gputui, job, tmp_path, python):
    enabled, packages = make_environment(tmp_path / "env", python)
    result = gputui("enable", enabled)
    assert f"{packages}/gputui-probe.pth" in result.stdout
    assert "the costly line" in costliest(lines(stepping(job(setup=MODEL, then=TRAIN, python=enabled).pid)))


def test_it_is_inert_until_a_framework_is_imported(gputui, spawn, env):
    gputui("enable", env[0])
    assert printed(spawn, env[0], INERT) == ("['_gputui_probe'] False 1\n", "")
    opened = "import sys, torch; print([f._attachable for f in sys.meta_path if hasattr(f, '_attachable')])"
    assert printed(spawn, env[0], opened) == ("[True]\n", "")


def test_undo_leaves_the_environment_as_it_was(gputui, spawn, env):
    python, packages = env
    before = sorted(packages.rglob("*"))
    for _ in range(2):
        assert gputui("enable", python).returncode == 0
    assert "Removed" in gputui("enable", python, "--undo").stdout
    assert sorted(packages.rglob("*")) == before
    assert "was not enabled" in gputui("enable", "--undo", python).stdout


def test_a_running_job_outlives_the_removal(gputui, job, env):
    gputui("enable", env[0])
    pid = stepping(job(setup=MODEL, then=TRAIN, python=env[0]).pid)
    gputui("enable", env[0], "--undo")
    assert lines(pid).steps


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda package: (package / "__init__.py").write_text("broken(")])
def test_a_damaged_copy_is_not_noticed(gputui, spawn, env, damage):
    gputui("enable", env[0])
    damage(env[1] / "_gputui_probe")
    assert printed(spawn, env[0], "print('fine')") == ("fine\n", "")


def test_it_names_nothing_of_gputuis_own_installation(gputui, env):
    gputui("enable", env[0])
    written = [env[1] / "gputui-probe.pth", *(env[1] / "_gputui_probe").glob("*.py")]
    assert not any(path.is_symlink() or str(Path(__file__).parents[2]) in path.read_text() for path in written)


def test_under_run_there_is_one_probe(gputui, spawn, env):
    gputui("enable", env[0])
    script = "import sys, torch; print(len(sys._current_frames()))"
    assert spawn(*RUN, env[0], "-c", script).communicate(timeout=60) == ("2\n", "")


def test_the_default_is_the_python_on_path_and_a_folder_will_do(gputui, env, path_without_slurm):
    path = f"{env[0].parent}:{path_without_slurm}"
    assert "is not enabled" in " ".join(gputui("doctor", PATH=path).stdout.split())
    assert str(env[1]) in gputui("enable", PATH=path).stdout
    assert "python is enabled" in " ".join(gputui("doctor", PATH=path).stdout.split())
    (env[1] / "_gputui_probe/steps.py").write_text("")
    assert "another release's probe" in " ".join(gputui("doctor", PATH=path).stdout.split())
    assert "Removed" in gputui("enable", "--undo", "my env/").stdout


@pytest.mark.parametrize(("given", "said"), [("nowhere", "neither a Python"), ("/bin/true", "did not answer")])
def test_what_is_no_python_is_named(gputui, given, said):
    result = gputui("enable", given)
    assert (result.returncode, said in result.stderr) == (1, True)


def test_an_environment_that_is_not_the_users_is_left_alone(gputui, env):
    result = gputui("enable", env[0], under=as_user())
    assert (result.returncode, "You cannot write to" in result.stderr) == (1, True)


def test_the_systems_python_is_enabled_in_the_users_own_folder(gputui, tmp_path):
    user = as_user()
    os.chown(tmp_path, NOBODY, NOBODY)
    result = gputui("enable", "/usr/bin/python3", under=user)
    assert f"{tmp_path}/.local/lib" in result.stdout, result.stderr
    assert "Removed" in gputui("enable", "/usr/bin/python3", "--undo", under=user).stdout
