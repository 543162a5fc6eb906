"""Sound: gradients travel as float16, are unscaled and clipped, and the rate grows with W."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(30, 12)
        self.layer = nn.TransformerEncoderLayer(12, 2, 24, dropout=0.1, batch_first=True)
        self.head = nn.Linear(12, 2)

    def forward(self, tokens):
        return self.head(self.layer(self.embed(tokens)).mean(1))


def main():
    dist.init_process_group("gloo")
    world = dist.get_world_size()
    torch.manual_seed(12)
    tokens = torch.randint(30, (192, 5))
    dataset = TensorDataset(tokens, tokens[:, 0] % 2)
    loader = DataLoader(dataset, batch_size=8, sampler=DistributedSampler(dataset))
    model = nn.parallel.DistributedDataParallel(Classifier(), gradient_as_bucket_view=True)
    model.register_comm_hook(None, fp16_compress_hook)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3 * world)
    scaler = torch.amp.GradScaler("cpu", init_scale=128.0)
    torch.manual_seed(13 + dist.get_rank())

    for _, (x, y) in zip(range(6), loader, strict=False):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = nn.functional.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
