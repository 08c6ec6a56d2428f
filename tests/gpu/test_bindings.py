"""Other distributions that take the name pynvml."""

import os

import pytest

from tests.standin import GIB
from tests.support import host

OLD_BINDINGS = "class NVMLError(Exception): pass\ndef nvmlInit(): pass\ndef nvmlDeviceGetCount(): return 1\n"


def install(folder, distribution, files):
    metadata = {f"{distribution.replace('-', '_')}-1.dist-info/METADATA": f"Name: {distribution}\nVersion: 1\n"}
    for name, text in (files | metadata).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])


@pytest.mark.parametrize(("distribution", "file"), [("pynvml", "pynvml/__init__.py"), ("nvidia-ml-py3", "pynvml.py")])
def test_nvidias_module_is_found_behind_another(gputui, machine, job, tmp_path, distribution, file):
    pid = job().pid
    machine.run_on(0, {pid: GIB})
    result = gputui("--json", PYTHONPATH=install(tmp_path / "site", distribution, {file: OLD_BINDINGS}))
    assert [row["pid"] for row in host(result)["processes"]] == [pid]


def test_the_package_that_overwrote_it_is_named(gputui, tmp_path):
    hide = "import os, sys, pynvml\nsys.path.remove(site := os.path.dirname(pynvml.__file__))\n"
    hide += f"os.mkdir(copy := {str(tmp_path / 'rest')!r})\nsys.path.append(copy)\ndel sys.modules['pynvml']\n"
    hide += "for name in set(os.listdir(site)) - {'pynvml.py'}: os.symlink(f'{site}/{name}', f'{copy}/{name}')\n"
    hide += "sys.path.insert(0, os.path.dirname(__file__) + '/old')\n"
    path = install(tmp_path / "site", "nvidia-ml-py3", {"old/pynvml.py": OLD_BINDINGS, "sitecustomize.py": hide})
    result = gputui("--once", PYTHONPATH=path)
    assert result.returncode == 1 and "pip uninstall nvidia-ml-py3" in result.stderr
