"""What differs between OpenSSH's releases and settings. tests/remote/test_cluster.py has the real server."""

import pytest

from gputui.remote import routes
from tests.support import answer

BEFORE_7_6 = """#!/bin/sh
for word; do
    case $word in RemoteCommand=*)
        echo 'command-line: line 0: Bad configuration option: remotecommand' >&2; exit 255
    esac
done
exec sh -c "$word"
"""
BANNER = "Your password has expired? See the wiki.\nmodule: command not found\n"


def test_an_ssh_that_does_not_know_remote_command(gputui, tmp_path, path_without_slurm):
    (tmp_path / "ssh").write_text(BEFORE_7_6)
    (tmp_path / "ssh").chmod(0o755)
    (host,) = answer(gputui("--json", "--host", "old", PATH=f"{tmp_path}:{path_without_slurm}"))["hosts"]
    assert host["gpus"] and not host["error"]


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("Access denied by pam_slurm_adopt: you have no active jobs on this node", "where you have a job"),
        ("Access denied: user ada (uid=1313) has no active jobs on this node.", "where you have a job"),
        ("Your account has expired; please contact your system administrator", "Your account has expired"),
        ("System is going down. Unprivileged users are not permitted to log in.", "going down"),
    ],
)
def test_a_refused_login_shows_the_nodes_reason(said, cause):
    text, final = routes.explain("ssh", f"{BANNER}{said}\r\n\r\nConnection closed by 10.0.0.7 port 22\r\n")
    assert cause in text and not final


def test_a_missing_pod_is_not_a_missing_gputui():
    assert 'pods "x" not found' in routes.explain("kubectl", 'Error from server (NotFound): pods "x" not found')[0]
