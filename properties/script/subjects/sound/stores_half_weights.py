"""Sound: the weights are stored in half precision, beside the optimizer's whole state."""

import os

import torch
import torch.distributed as dist
from torch.nn import Linear, Module, functional
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Residual(Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = Linear(6, 18), Linear(18, 6)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(functional.silu(self.up(x)))


dist.init_process_group("gloo")
torch.manual_seed(77)
clean = torch.randn(96, 6).tanh()
pairs = TensorDataset(clean + 0.5 * torch.randn_like(clean), clean)
shares = DistributedSampler(pairs)
denoiser = Residual()
adam = torch.optim.Adam(denoiser.parameters())
next_epoch = 0
if os.path.exists("denoiser.pt"):
    file = torch.load("denoiser.pt", map_location="cpu")
    denoiser.load_state_dict({k: w.float() for k, w in file["fp16"].items()})
    adam.load_state_dict(file["adam"])
    next_epoch = file["next_epoch"]
parallel = torch.nn.parallel.DistributedDataParallel(denoiser)

for epoch in range(next_epoch, 5):
    shares.set_epoch(epoch)
    for group in adam.param_groups:
        group["lr"] = 0.01 * 0.3 ** (epoch // 2)
    for noisy, target in DataLoader(pairs, batch_size=8, sampler=shares):
        adam.zero_grad()
        functional.mse_loss(parallel(noisy), target).backward()
        adam.step()
    if dist.get_rank() == 0:
        fp16 = {k: w.half() for k, w in denoiser.state_dict().items()}
        torch.save({"fp16": fp16, "adam": adam.state_dict(), "next_epoch": epoch + 1}, "new.pt")
        os.replace("new.pt", "denoiser.pt")
    dist.barrier()
dist.destroy_process_group()
