"""What a command imports decides how fast it starts."""

import ast
from pathlib import Path

import pytest

import gputui as package
from tests.made_up.recordings import night, write

SLOW = {"textual", "plotext", "numpy", "torch"}
COMMANDS = ("--once", "--once --json", "-q", "free", "run -- true", "report night.gz", "export night.gz --csv", "agent")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_with_no_screen_imports_nothing_slow(gputui, tmp_path, command):
    write(tmp_path / "night.gz", night())
    result = gputui(*command.split(), PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "gputui.cli.main" in imported
    assert not imported & SLOW


def test_importing_a_package_imports_none_of_its_modules():
    root = Path(package.__file__).parent
    for path in root.glob("*/__init__.py"):
        assert len(ast.parse(path.read_text("utf-8")).body) == 1, f"{path} holds more than its docstring"
