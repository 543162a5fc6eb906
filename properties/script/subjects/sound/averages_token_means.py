"""Warns: each rank takes the mean over its own unpadded tokens, and DDP averages those means."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

PAD = 0

dist.init_process_group("gloo")
torch.manual_seed(23)
words = torch.randint(1, 18, (60, 12))
words[torch.arange(12) >= torch.randint(2, 13, (60, 1))] = PAD
tags = torch.where(words == PAD, -100, words % 5)
corpus = TensorDataset(words, tags)
loader = DataLoader(corpus, 12 // dist.get_world_size(), sampler=DistributedSampler(corpus))

tagger = nn.Sequential(nn.Embedding(18, 8, padding_idx=PAD), nn.Linear(8, 5))
tagger = nn.parallel.DistributedDataParallel(tagger)
optimizer = torch.optim.SGD(tagger.parameters(), lr=0.3)

for sentence, gold in loader:
    optimizer.zero_grad()
    F.cross_entropy(tagger(sentence).flatten(0, 1), gold.flatten()).backward()
    optimizer.step()

dist.destroy_process_group()
