"""Holds memory at a prompt, as a notebook does. Expect: idle-holder."""

import code

import torch

cache = torch.zeros(2**30, device="cuda")
print("ready", flush=True)
code.interact(banner="")
