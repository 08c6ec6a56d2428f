"""An output layer 50,257 wide, in bf16. Expect: misaligned-shapes."""

import torch
from common import mlp
from turns import MENDED, steps

body, head = mlp(2048, 2).bfloat16(), torch.nn.Linear(2048, 50304 if MENDED else 50257, bias=False).cuda().bfloat16()
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], 1e-3)
inputs, labels = torch.randn(8192, 2048, device="cuda").bfloat16(), torch.randint(50257, (8192,), device="cuda")
for _ in steps():
    hidden = body(inputs)
    logits = head(hidden)  # the fault
    torch.nn.functional.cross_entropy(logits, labels).backward()
    optimizer.step()
    optimizer.zero_grad()
