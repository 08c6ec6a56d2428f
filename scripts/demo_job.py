"""A small language model, with DataLoader workers, TensorBoard and a validation pass now and then."""

import argparse
import itertools
import math
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter

VOCABULARY = 32_000


def tokenize(text: str) -> list[int]:
    return [sum(map(ord, word)) % VOCABULARY for word in text.split()]


class Tokens(Dataset):
    def __init__(self, length: int) -> None:
        self.length = length
        self.raw_text_from = torch.tensor(math.inf, dtype=torch.float64).share_memory_()

    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, index: int) -> torch.Tensor:
        if time.time() > self.raw_text_from:
            tokenize("to be or not to be " * 10_500)
        return (index + torch.randint(1, 4, (self.length + 1,)).cumsum(0)) % VOCABULARY


class Model(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, width // 64, 4 * width, 0.0, batch_first=True, norm_first=True)
        self.embed = nn.Embedding(VOCABULARY, width)
        self.blocks = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1] - 1, tokens.device)
        logits = self.head(self.blocks(self.embed(tokens[:, :-1]), mask, is_causal=True))
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten()), logits


@torch.no_grad()
def validate(model: Model, data: Tokens, device: str, seconds: float) -> float:
    losses, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        losses.append(model(data[len(losses)][None, :64].to(device))[0].item())
    torch.cuda.empty_cache()
    return sum(losses) / len(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=48)
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--validate-every", type=int, default=100, metavar="STEPS")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--raw-text-after", type=float, default=math.inf, metavar="SECONDS", help="starves the GPU")
    parser.add_argument("--keep-logits-after", type=float, default=math.inf, metavar="SECONDS", help="fills the GPU")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    data = Tokens(1024)
    loader = DataLoader(data, options.batch, shuffle=True, num_workers=options.workers, pin_memory=device == "cuda")
    model = Model(options.width, options.layers).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 40, (40 / (step + 1)) ** 0.5))
    board = SummaryWriter(flush_secs=2)
    predictions, keep_from = [], math.inf
    for step, tokens in enumerate(itertools.islice(loader, options.steps), 1):
        with torch.autocast(device, torch.bfloat16):
            loss, logits = model(tokens.to(device, non_blocking=True))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if time.time() > keep_from:
            predictions.append(logits.detach().clone())
        if step == 4:
            print("ready", flush=True)
            data.raw_text_from.fill_(time.time() + options.raw_text_after)
            keep_from = time.time() + options.keep_logits_after
        if step % 4 == 0:
            board.add_scalar("train/loss", loss.item(), step)
            board.add_scalar("train/lr", optimizer.param_groups[0]["lr"], step)
            board.add_scalar("gpu/mem_allocated_MiB", torch.cuda.max_memory_allocated() / 2**20, step)
        if step % options.validate_every == 0:
            print(f"step {step} loss {loss.item():.3f} validation {validate(model, data, device, 4):.3f}", flush=True)


if __name__ == "__main__":
    main()
