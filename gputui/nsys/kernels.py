"""What a kernel's name says."""

import re

# The first match counts: attention kernels are built from matrix multiplies, and say so.
KINDS = {
    "communication": re.compile(r"(?i)nccl|nvshmem|all_?reduce|all_?gather|reduce_?scatter"),
    "attention": re.compile(r"(?i)flash|fmha|attention|attn|sdpa"),
    "matrix multiplies": re.compile(
        r"(?i)gemm|gemv|nvjet|cutlass|xmma|cublas|matmul|conv(?!ert)|[wd]grad|fprop|triton_tem"
    ),
    "elementwise": re.compile(r"(?i)elementwise|pointwise|triton_poi|multi_tensor_apply"),
}
COPIES, GRAPHS, OTHER = "copies", "CUDA graphs", "other"
LONGEST_NAME = 4000

_INNERMOST = re.compile(r"<[^<>()]*>|\([^<>()]*\)")
_OPERATION = re.compile(r"\b\w*(?:Functor\w*|_kernel_cuda|KernelImpl|_kernel_impl|_kernel|Ops|Epilogue)\b|cutlass_\w+")


def kind_of(name: str) -> str:
    short = short_name(name)
    return next((kind for kind, pattern in KINDS.items() if pattern.search(short)), OTHER)


def short_name(name: str) -> str:
    """Without namespaces, templates and parameters, but with the operation that a generic kernel applies."""
    full = name[:LONGEST_NAME]
    function = _without_brackets(full.removeprefix("void ")).rpartition("::")[2].strip().rpartition(" ")[2]
    template_arguments = full.partition(function + "<")[2]
    for operation in _OPERATION.findall(template_arguments):
        if not operation.startswith("gpu_kernel") and not operation.endswith("aryFunctor"):  # these are wrappers
            return f"{function}<{operation}>"
    return function or name


def _without_brackets(name: str) -> str:
    while True:
        name, removed = _INNERMOST.subn("", name)
        if not removed:
            return name
