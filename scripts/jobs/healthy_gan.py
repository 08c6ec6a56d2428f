"""Two networks in turn, under DataParallel, printing every step's losses. Expect: healthy."""

import sys

import torch
from common import mlp
from turns import steps

maker, critic = (torch.nn.DataParallel(mlp(4096, 3).bfloat16()) for _ in range(2))
makers, critics = (torch.optim.Adam(network.parameters(), 1e-4) for network in (maker, critic))
with open("/dev/null", "w") as log:
    for step in steps():
        noise, real = torch.randn(2, 16384, 4096, device="cuda", dtype=torch.bfloat16)
        for optimizer, sign in ((critics, 1), (makers, -1)):
            optimizer.zero_grad()
            loss = sign * (critic(maker(noise)).mean() - critic(real).mean())
            loss.backward()
            optimizer.step()
            print(f"step {step} loss {loss:.4f}", file=sys.stderr if step == 0 else log)
