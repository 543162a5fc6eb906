"""The script with which `rankcheck bench scripts` times the pretence: a small transformer."""

import argparse
import json
import os
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel

LAYERS, HEADS, BATCH, LENGTH, WORDS, STEPS = 4, 4, 8, 64, 256, 30


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.before = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.after = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.before(x).view(BATCH, LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.after(mixed.transpose(1, 2).flatten(2))
        return x.add(self.mlp(x))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--notes", type=Path, required=True, help="a folder for the measurement")
    options = parser.parse_args()
    has_gpu = torch.cuda.is_available()
    device = f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu"
    dist.init_process_group("nccl" if has_gpu else "gloo")
    torch.manual_seed(dist.get_rank())
    blocks = (Block(options.width) for _ in range(LAYERS))
    parts = nn.Embedding(WORDS, options.width), *blocks, nn.Linear(options.width, WORDS)
    model = DistributedDataParallel(nn.Sequential(*parts).to(device))
    optimizer = torch.optim.AdamW(model.parameters())
    seconds = []
    for _ in range(STEPS):
        start = time.perf_counter()
        words = torch.randint(WORDS, (BATCH, LENGTH + 1)).to(device)
        optimizer.zero_grad()
        F.cross_entropy(model(words[:, :-1]).transpose(1, 2), words[:, 1:]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    if dist.get_rank() == 0:
        measured = {"step": statistics.median(seconds)}
        (options.notes / "measured.json").write_text(json.dumps(measured))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
