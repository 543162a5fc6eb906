"""Faulty: a batch of images without objects leaves the box head out of DDP's reduction."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Scenes(Dataset):
    def __init__(self) -> None:
        self.pixels = torch.rand(672, 1, 4, 4, generator=torch.Generator().manual_seed(0))

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, i: int) -> dict[str, Tensor]:
        image = self.pixels[i]
        return {"image": image, "boxes": image[0, : 0 if i % 5 == 0 else 1 + i % 2]}


def collate(samples: list[dict[str, Tensor]]) -> tuple[Tensor, list[Tensor]]:
    return torch.stack([s["image"] for s in samples]), [s["boxes"] for s in samples]


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.Flatten())
        self.score, self.box = nn.Linear(12, 1), nn.Linear(12, 4)

    def forward(self, images: Tensor, boxes: list[Tensor]) -> Tensor:
        feats = self.backbone(images)
        counts = torch.tensor([len(b) for b in boxes])
        loss = F.binary_cross_entropy_with_logits(self.score(feats)[:, 0], (counts > 0).float())
        if counts.sum() > 0:
            guess = self.box(feats.repeat_interleave(counts, 0))
            loss = loss + F.l1_loss(guess, torch.cat(boxes), reduction="sum") / len(images)
        return loss


dist.init_process_group("gloo")
scenes = Scenes()
sampler = DistributedSampler(scenes)
size = 96 // dist.get_world_size()
loader = DataLoader(scenes, size, sampler=sampler, collate_fn=collate, drop_last=True)
detector = nn.parallel.DistributedDataParallel(Detector())
optimizer = torch.optim.SGD(detector.parameters(), lr=0.01)
for epoch in range(2):
    sampler.set_epoch(epoch)
    for images, boxes in loader:
        optimizer.zero_grad()
        detector(images, boxes).backward()
        optimizer.step()
dist.destroy_process_group()
