"""Runs at the start of every Python process under `gputui run`. No failure here may reach the job."""

import os
import sys


def run_hidden_sitecustomize() -> None:
    """The environment's own, which this file shadows. Its errors are its own, and Python reports them as usual."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    try:
        import _gputui_probe

        _gputui_probe.install(under_run=True)
    except Exception:
        pass
    run_hidden_sitecustomize()
