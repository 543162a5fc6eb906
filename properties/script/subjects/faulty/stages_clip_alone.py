"""Faulty: each stage of a hand-written pipeline clips by the norm of its own layers."""

import torch
import torch.distributed as dist
from torch import nn

WIDTH, DEPTH, MICRO, CHUNKS, CLIP = 8, 12, 4, 3, 0.5


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(WIDTH, WIDTH)

    def forward(self, h):
        return h + 0.3 * self.fc(h).tanh()


def forward_backward(stage, x, y, index, last):
    if index > 0:
        x = torch.empty(MICRO, WIDTH)
        dist.recv(x, index - 1)
        x.requires_grad_()
    h = stage(x)
    if index == last:
        (nn.functional.mse_loss(h, y) / CHUNKS).backward()
    else:
        dist.send(h.detach(), index + 1)
        upstream = torch.empty_like(h)
        dist.recv(upstream, index + 1)
        h.backward(upstream)
    if index > 0:
        dist.send(x.grad, index - 1)


def run(index, stages):
    torch.manual_seed(4)
    layers = [Layer() for _ in range(DEPTH)]
    per_stage = DEPTH // stages
    stage = nn.Sequential(*layers[index * per_stage : (index + 1) * per_stage])
    optimizer = torch.optim.SGD(stage.parameters(), lr=0.1)
    for _ in range(4):
        batch = torch.randn(MICRO * CHUNKS, WIDTH)
        optimizer.zero_grad()
        for x in batch.chunk(CHUNKS):
            forward_backward(stage, x, -x, index, stages - 1)
        squared = sum(p.grad.square().sum() for p in stage.parameters())
        nn.utils.clip_grads_with_norm_(stage.parameters(), CLIP, squared.sqrt())
        optimizer.step()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    run(dist.get_rank(), dist.get_world_size())
    dist.destroy_process_group()
