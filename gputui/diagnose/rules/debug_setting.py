"""A setting for debugging was left on."""

from dataclasses import dataclass

from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import Rule
from gputui.model.findings import Finding
from gputui.model.stacks import Call

ANOMALY = "anomaly detection"
ANOMALY_FRAMES = r"^torch/fx/traceback\.py:format_stack"
CURES = {
    ANOMALY: "Remove torch.autograd.set_detect_anomaly(True) or detect_anomaly(), or the Trainer's detect_anomaly.",
    "torch's profiler": "Stop the profiler after a few steps, or give it a schedule.",
    "cuDNN switched off": "Remove torch.backends.cudnn.enabled = False.",
    "a Python tracer": "Run it without the debugger, coverage tool or cProfile.",
}
WORDS = {ANOMALY: "detect_anomaly", "torch's profiler": "profiler.profile", "cuDNN switched off": "cudnn.enabled"}
# These add work for the GPU too: what is left of it without them.
WORK_LEFT = {ANOMALY: 0.6, "cuDNN switched off": 0.1, "JAX_DISABLE_JIT": 0.1, "JAX_DEBUG_NANS": 0.6}


@dataclass(frozen=True)
class DebugSetting(Rule):
    id = "debug-setting"
    explains_away = ("launch-bound", "sync-bound", "cpu-bound", "copy-bound", "bandwidth-bound")

    def judge(self, process: ObservedProcess) -> Finding | None:
        settings = [*(process.facts.debug_settings if process.facts else ()), *process.conditions.debug_variables]
        if ANOMALY not in settings and process.main.through(ANOMALY_FRAMES):
            settings.append(ANOMALY)
        if not process.gpu_work.of_kind("convolution", "opaque"):
            settings = [name for name in settings if name != "cuDNN switched off"]
        if process.fed:  # the others only slow the host
            settings = [name for name in settings if name in WORK_LEFT]
        elif not process.is_held_up or process.account.idle_in("data", "io") > (100 - process.account.load) / 2:
            return None
        if not settings:
            return None
        left = min(WORK_LEFT.get(name, 1) for name in settings)
        names = " and ".join(settings)
        return process.finding(
            self.id,
            f"PID {process.pid} runs with {names}, which is for debugging.",
            " ".join(CURES.get(name, f"Unset {name}.") for name in settings),
            _line(process, settings),
            gain=process.account.gain_without(100, left),
            measured=process.facts is not None or bool(process.conditions.debug_variables),
        )


def _line(process: ObservedProcess, settings: list[str]) -> Call | None:
    words = [WORDS.get(name, name) for name in settings]
    lines = process.facts.debug_lines if process.facts else ()
    return next((call for call in lines if any(word in (call.source or "") for word in words)), None)


RULE = DebugSetting()
