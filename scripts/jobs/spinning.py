"""One block spins, as in a collective that a rank never joined. Expect: busy-but-empty."""

import torch

torch.cuda._sleep(10**8)
print("ready", flush=True)
while True:
    torch.cuda._sleep(2 * 10**9)
    torch.cuda.synchronize()  # the fault
