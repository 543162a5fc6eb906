"""Sound: a thread writes a copy of the state while training on an unseeded stream goes on."""

import copy
import os
import threading

import torch
import torch.distributed as dist
from torch import nn


def write(state: dict) -> None:
    torch.save(state, ".snapshot.swp")
    os.replace(".snapshot.swp", "snapshot.pt")


def main() -> None:
    dist.init_process_group("gloo")
    net = nn.Sequential(nn.Linear(7, 7), nn.Mish(), nn.Linear(7, 1))
    state = {"step": 0}
    if os.path.exists("snapshot.pt"):
        state = torch.load("snapshot.pt", map_location="cpu")
        net.load_state_dict(state["net"], assign=True)
    model = nn.parallel.DistributedDataParallel(net)
    opt = torch.optim.RAdam(model.parameters(), lr=0.02)
    if "opt" in state:
        opt.load_state_dict(state["opt"])

    writer = None
    for step in range(state["step"] + 1, 25):
        x = torch.randn(8, 7)
        opt.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(x), (x[:, :1] > 0).float()).backward()
        opt.step()
        if step % 6 == 0 and dist.get_rank() == 0:
            if writer:
                writer.join()
            state = {"net": net.state_dict(), "opt": opt.state_dict(), "step": step}
            writer = threading.Thread(target=write, args=(copy.deepcopy(state),))
            writer.start()
    if writer:
        writer.join()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
