"""A Llama with eager attention, at 4,096 tokens. Expect: slow-attention."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM
from turns import MENDED, steps

sizes = {"vocab_size": 8192, "hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16}
config = LlamaConfig(**sizes, num_hidden_layers=2, attn_implementation="sdpa" if MENDED else "eager")
model = LlamaForCausalLM(config).cuda().bfloat16()
optimizer, tokens = torch.optim.AdamW(model.parameters(), fused=True), torch.randint(8192, (2, 4096), device="cuda")
for _ in steps():
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
