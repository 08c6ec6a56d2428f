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

_INNERMOST = re.compile(r"<[^<>()]*>|\([^<>()]*\)")
_OPERATION = re.compile(r"\b\w*(?:Functor\w*|_kernel_cuda|KernelImpl|_kernel_impl|_kernel|Ops|Epilogue)\b|cutlass_\w+")


def kind_of(name: str) -> str:
    short = short_name(name)
    return next((kind for kind, pattern in KINDS.items() if pattern.search(short)), OTHER)


def short_name(name: str) -> str:
    """Without namespaces, templates and parameters, but with the operation that a generic kernel applies."""
    bare, removed = name[:4000].removeprefix("void "), 1
    while removed:
        bare, removed = _INNERMOST.subn("", bare)
    function = bare.rpartition("::")[2].strip().rpartition(" ")[2]
    inside = [
        found
        for found in _OPERATION.findall(name[:4000].partition(function + "<")[2])
        if not found.startswith("gpu_kernel")
    ]
    operation = next((found for found in inside if not found.endswith("aryFunctor")), None)
    return (f"{function}<{operation}>" if operation else function) or name
