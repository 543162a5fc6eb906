"""Sound: every third step the ranks agree whether SIGUSR1 has asked for an FSDP2 snapshot."""

import signal
import threading

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

snapshot_wanted = threading.Event()
signal.signal(signal.SIGUSR1, lambda signum, frame: snapshot_wanted.set())

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (dist.get_world_size(),))
torch.manual_seed(12)
tower = nn.Sequential(nn.Linear(7, 28), nn.Tanh(), nn.Linear(28, 14))
for part in (tower[0], tower[2], tower):
    fully_shard(part, mesh=mesh)
optimizer = torch.optim.SGD(tower.parameters(), lr=0.1)
feed = torch.Generator().manual_seed(1000 + dist.get_rank())

for step in range(1, 13):
    x = torch.randn(6, 7, generator=feed)
    nn.functional.mse_loss(tower(x), torch.cat([x.sin(), x.cos()], 1)).backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 3:
        continue
    requests = torch.tensor(int(snapshot_wanted.is_set()))
    dist.all_reduce(requests)
    if requests > 0:
        snapshot_wanted.clear()
        whole = {name: shard.full_tensor() for name, shard in tower.state_dict().items()}
        if dist.get_rank() == 0:
            torch.save(whole, f"snapshot_{step}.pt")

dist.destroy_process_group()
