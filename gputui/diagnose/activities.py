"""What a stack is doing. Library paths say it where they can, and the user's own names and source line otherwise."""

import re
from collections.abc import Sequence
from typing import Literal

from gputui.diagnose.stalls import awaits_input
from gputui.model.stacks import Call

Activity = Literal["prompt", "preparing", "data", "io", "sync", "collective", "launch", "graph", "waiting", "python"]
DEVICE_WAITS: tuple[Activity, ...] = ("collective", "sync", "launch", "graph")  # may be waits for the GPU or a peer

# The patterns are matched against `file:function`.
TRAINING = re.compile(
    r"[:.]_?(fit|(train|training|finetune)(_(model|step|loop|fn|func|(one_)?epoch|(and|on)_\w+))?|inner_training_loop)$"
)
# Calls outside a step or a model only wrap it, as MLflow's autolog and `predict_and_save` do, and say nothing about
# where the time goes. Only a loader's and a compiler's still do, since those run models too.
MODEL = re.compile(
    r"^(torch/nn/modules/(?!container)|transformers/models/).*forward$|^datasets/arrow_dataset.*apply_function"
)
RUNS_MODELS = re.compile(r"^torch/utils/data/|[:.]__getitems?__$")

# Matched against each library call, the outermost first.
LIBRARY: tuple[tuple[Activity, re.Pattern[str]], ...] = (
    (
        "preparing",
        re.compile(
            r"importlib\._bootstrap|_dynamo/(convert_frame|symbolic_convert|output_graph)|_inductor/(compile_fx|async_compile)"
            r"|triton/compiler|:.*(from_pretrained|init_process_group|func_graph_from_py_func|autotune|_lazy_init$)"
            r"|torch/nn/init\.py|cpp_extension\.py"
        ),
    ),
    (
        "data",
        re.compile(
            r"torch/utils/data/|tensorflow/python/data/|gen_dataset_ops|data_adapters/|^(datasets|webdataset|PIL)/"
        ),
    ),
    (
        "io",
        re.compile(
            r"serialization\.py|^safetensors/|distributed/checkpoint/|tensorboard|^(wandb|mlflow|logging|h5py)/|/saving/|npyio"
            r"|^(shutil|gzip|zipfile)\.py|:.*(save_checkpoint|save_pretrained|save_model)|^json/__init__\.py:dump$"
        ),
    ),
    ("collective", re.compile(r"torch/distributed/(\w*(c10d|collectives)|rpc/|nn/functional)|^(horovod|mpi4py)/")),
    (
        "sync",
        re.compile(
            r"torch/cuda/.*synchronize|torch/_tensor(_str)?\.py:.*(__format__|__repr__|_str)|:.*(_maybe_opt_step|\b_numpy)$"
        ),
    ),
    ("graph", re.compile(r"^tensorflow/python/eager/(context\.py:.*call_function|function\.py:.*_call_flat)")),
)
# Matched against the innermost library call alone, since these also call back into the user's code.
LAUNCHING = re.compile(
    r"^(torch|triton|apex|keras|jax|transformers/models|tensorflow/python/(eager|ops))/|torchinductor|^\w\w/c\w+\.py"
)
WAITING = re.compile(r"^(threading|queue|selectors|socket|ssl|subprocess)\.py|^(multiprocessing|concurrent)/")

OWN_NAMES: tuple[tuple[Activity, re.Pattern[str]], ...] = (
    (
        "data",
        re.compile(
            r"(?i)__getitems?__|__next__|__iter__|collate|augment|preprocess"
            r"|(load|get|next|read|make|fetch)_?(batch|data|sample|image|shard)|batches"
        ),
    ),
    ("io", re.compile(r"(?i)^(?!.*_and_).*(save|dump_|write_|checkpoint_?(model|to)|(^|[._])log(ger|ging)?($|[._]))")),
)
OWN_SOURCE: tuple[tuple[Activity, re.Pattern[str]], ...] = (
    ("io", re.compile(r"\.(write\w*|flush|dump|save\w*|to_csv|tofile)\(|fsync\(")),
    (
        "sync",
        re.compile(
            r"\.(item|cpu|tolist|numpy|nonzero|synchronize)\(|\.to\(.cpu"
            r"|^(if|while|assert) .*(\.(any|all|sum|max|norm)\(|torch\.)"
        ),
    ),
    ("data", re.compile(r"\.read\w*\(|\b(np|numpy|pickle)\.load|imread\(|\.(cuda|pin_memory)\(|\.to\(\w*dev")),
    ("waiting", re.compile(r"\bsleep\(|\.(acquire|recv|wait)\(|^with .*lock")),
    ("launch", re.compile(r"\b(torch|F|tf|jnp)\.|\w @ \w")),
)
OWN_VALIDATION = re.compile(r"(?i)^(?!.*train_).*(^|[._])(eval(uat(e|ion))?|valid(at(e|ion))?|val)($|[._])")
LIBRARY_VALIDATION = re.compile(r"(^|\.)_?(evaluate|evaluation_(loop|step)|validation_step|EvaluationLoop\.run)$")
OWN_TRAINING = re.compile(r"(?i)train|fit")


def _first(table: Sequence[tuple[Activity, re.Pattern[str]]], text: str) -> Activity | None:
    return next((activity for activity, pattern in table if pattern.search(text)), None)


def _name(call: Call) -> str:
    return f"{call.file}:{call.function}"


def _is_step(call: Call) -> bool:
    return bool(TRAINING.search(_name(call)) or MODEL.search(_name(call))) or (
        call.own and call.function.endswith("forward")
    )


def activity_of(calls: Sequence[Call]) -> Activity:
    if awaits_input(calls):
        return "prompt"
    # Whatever is outside the user's outermost call only started the program.
    calls = calls[: max((at + 1 for at, call in enumerate(calls) if call.own), default=len(calls))]
    found = [None if call.own else _first(LIBRARY, _name(call)) for call in calls]
    if "preparing" in found:
        return "preparing"
    step = next((at for at, call in enumerate(calls) if _is_step(call)), len(calls))
    if any(RUNS_MODELS.search(_name(call)) for call in calls[step:]):
        return "data"
    if known := next(filter(None, reversed(found[:step])), None):
        return known
    leaf = calls[0]
    by_source = _first(OWN_SOURCE, (leaf.source or "").partition("  #")[0]) if leaf.own else None
    by_name = next(filter(None, (_first(OWN_NAMES, call.function) for call in calls[:step] if call.own)), None)
    if by_name and by_source != "sync":
        return by_name
    if leaf.own:
        return by_source or ("launch" if leaf.function.endswith(("forward", "backward")) else "python")
    if LAUNCHING.search(leaf.file):
        return "launch"
    return "waiting" if WAITING.search(leaf.file) else "python"


def is_training(calls: Sequence[Call]) -> bool:
    return any(TRAINING.search(_name(call)) for call in calls)


def is_validating(calls: Sequence[Call]) -> bool:
    """Within a job that also trains: one that only evaluates is judged like any other."""
    return any((OWN_VALIDATION if call.own else LIBRARY_VALIDATION).search(call.function) for call in calls) and (
        is_training(calls) or any(call.own and OWN_TRAINING.search(_name(call)) for call in calls)
    )
