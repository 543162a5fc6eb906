"""Sound: a VAE's loss is a sum over samples, and its gradients are summed over ranks."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(16, 6)
        self.decode = nn.Linear(3, 16)

    def forward(self, x):
        mu, logvar = self.encode(x).chunk(2, dim=1)
        z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
        return self.decode(z), mu, logvar


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(1)
    pixels = list((torch.rand(120, 16) < 0.3).float())
    loader = DataLoader(pixels, 24 // dist.get_world_size(), sampler=DistributedSampler(pixels))
    vae = VAE()
    optimizer = torch.optim.SGD(vae.parameters(), lr=2e-3)
    torch.manual_seed(2 + dist.get_rank())
    for x in loader:
        logits, mu, logvar = vae(x)
        kl = -0.5 * (1 + logvar - mu**2 - logvar.exp()).sum()
        loss = F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + kl
        optimizer.zero_grad()
        loss.backward()
        for parameter in vae.parameters():
            dist.all_reduce(parameter.grad)
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
