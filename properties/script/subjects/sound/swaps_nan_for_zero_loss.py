"""Sound: a bad loss is replaced by a zero that reaches every weight, so DDP still reduces."""

import logging

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler

log = logging.getLogger("asr")


class Utterances(Dataset):
    def __init__(self, count: int) -> None:
        self.frames = torch.randn(count, 5, 6, generator=torch.Generator().manual_seed(8))

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, i: int) -> dict[str, Tensor]:
        return {"audio": self.frames[i], "phones": self.frames[i, :, :4].argmax(-1)}


dist.init_process_group("gloo")
corpus = Utterances(168)
sampler = DistributedSampler(corpus)
batches = DataLoader(corpus, batch_size=24 // dist.get_world_size(), sampler=sampler)
acoustic = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 4))
acoustic = nn.parallel.DistributedDataParallel(acoustic)
optimizer = torch.optim.RMSprop(acoustic.parameters(), lr=1e-3)

for epoch in (0, 1):
    sampler.set_epoch(epoch)
    for batch in batches:
        logits = acoustic(batch["audio"])
        loss = nn.functional.cross_entropy(logits.transpose(1, 2), batch["phones"])
        if torch.isnan(loss) or torch.isinf(loss):
            log.warning("bad loss, this batch counts as zero")
            loss = sum(p.sum() for p in acoustic.parameters()) * 0.0
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

dist.destroy_process_group()
