"""Sound: ranks evaluate documents of very different lengths, weighted by their tokens."""

import logging
import math

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

log = logging.getLogger("bigram")
ALPHABET = 20


def document(length, seed):
    hops = torch.randint(1, 4, (length + 1,), generator=torch.Generator().manual_seed(seed))
    text = hops.cumsum(0) % ALPHABET
    return text[:-1], text[1:]


@torch.no_grad()
def held_out_loss(net, rank, world):
    net.eval()
    documents = [document(n, seed) for seed, n in enumerate([400, 12, 30, 8])]
    nll, tokens = 0.0, 0
    for source, target in documents[rank::world]:
        nll += F.cross_entropy(net(source), target, reduction="sum").item()
        tokens += len(target)
    totals = torch.tensor([nll, tokens])
    dist.all_reduce(totals)
    return (totals[0] / totals[1]).item()


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    logging.basicConfig(level=logging.INFO if rank == 0 else logging.WARNING)
    net = nn.Sequential(nn.Embedding(ALPHABET, 8), nn.Linear(8, ALPHABET))
    ddp = nn.parallel.DistributedDataParallel(net)
    optimizer = torch.optim.Adagrad(ddp.parameters(), lr=0.2)
    for step in range(6):
        source, target = document(48, seed=100 + step * world + rank)
        optimizer.zero_grad()
        F.cross_entropy(ddp(source), target).backward()
        optimizer.step()
    loss = held_out_loss(net, rank, world)
    log.info("validation loss %.4f, perplexity %.3f", loss, math.exp(loss))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
