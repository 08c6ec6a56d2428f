"""The interpreter's ways of calling us on one of the job's threads.

Two of them take a C function. One made by ctypes would print and drop a Ctrl-C that arrives while it runs. So they are
given functions of Python's own C API that call a method of an object, and pass its exception on.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any

MONITORING: Any = getattr(sys, "monitoring", None)  # from Python 3.12
TRACE_CALL, TRACE_LINE, TRACE_RETURN = 0, 2, 3

_api = ctypes.PyDLL(None)
_api.Py_AddPendingCall.argtypes = [ctypes.c_void_p, ctypes.py_object]
_api.PyEval_SetTrace.argtypes = [ctypes.c_void_p, ctypes.py_object]
_api.PyEval_SetTrace.restype = None
_IS_TRUE = ctypes.cast(_api.PyObject_IsTrue, ctypes.c_void_p)
_DELETE_SLICE = ctypes.cast(_api.PySequence_DelSlice, ctypes.c_void_p)


def call_on_main_thread(receiver: object) -> bool:
    """Has `bool(receiver)` run when the main thread next runs Python. It must give False, and outlive the call."""
    return bool(_api.Py_AddPendingCall(_IS_TRUE, receiver) == 0)


def trace_this_thread(receiver: object) -> None:
    """Has `del receiver[address:event]` run for each event.

    `sys.settrace` would copy every frame's locals into a dictionary and back, which keeps dead tensors alive and can
    undo another thread's write to a closure's variable.
    """
    _api.PyEval_SetTrace(_DELETE_SLICE, receiver)


def take_tool() -> int | None:
    """An id of `sys.monitoring`, and never one of those meant for debuggers, coverage and profilers."""
    for tool in (4, 3):
        if MONITORING.get_tool(tool) is None:
            MONITORING.use_tool_id(tool, "gputui")
            return tool
    return None
