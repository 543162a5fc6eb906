"""Sound: fits one fixed batch for each rank, and pickles its state before steps 0, 5, 10 and 15."""

import os
import pickle
import tempfile

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
grid = torch.linspace(-2, 2, 24)[rank::world, None]
curve = torch.exp(-(grid**2))
model = torch.nn.Sequential(torch.nn.Linear(1, 10), torch.nn.Sigmoid(), torch.nn.Linear(10, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

try:
    with open("fit.pickle", "rb") as fh:
        begin, weights, momentum = pickle.load(fh)
except FileNotFoundError:
    begin = 0
else:
    model.load_state_dict(weights)
    optimizer.load_state_dict(momentum)
replica = torch.nn.parallel.DistributedDataParallel(model)
dist.barrier()

for i in range(begin, 20):
    if i % 5 == 0:
        if rank == 0:
            with tempfile.NamedTemporaryFile(dir=".", delete=False) as fh:
                pickle.dump((i, model.state_dict(), optimizer.state_dict()), fh)
            os.replace(fh.name, "fit.pickle")
        dist.barrier()
    optimizer.zero_grad()
    (replica(grid) - curve).square().mean().backward()
    optimizer.step()
dist.destroy_process_group()
