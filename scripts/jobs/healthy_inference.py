"""Batched inference that fetches each batch's answers. Expect: healthy."""

import torch
from turns import steps

layer = torch.nn.TransformerEncoderLayer(2048, 16, 8192, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 8, enable_nested_tensor=False).cuda().half().eval()
with torch.inference_mode():
    for _ in steps():
        answers = model(torch.randn(64, 512, 2048, device="cuda", dtype=torch.half))[:, 0].argmax(1).tolist()
