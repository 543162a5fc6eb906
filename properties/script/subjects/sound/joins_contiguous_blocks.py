"""Sound: the ranks own blocks that may differ in length, and Join covers for those that end."""

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed.algorithms.join import Join
from torch.utils.data import DataLoader, Dataset


class Spectra(Dataset):
    def __init__(self) -> None:
        self.flux = np.random.default_rng(2).normal(size=(336, 10)).astype("float32")

    def __len__(self) -> int:
        return self.flux.shape[0]

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.flux[index], self.flux[index, :1] * 0.5


def main() -> None:
    dist.init_process_group("gloo")
    n_ranks = dist.get_world_size()
    spectra = Spectra()
    block = np.array_split(np.arange(len(spectra)), n_ranks)[dist.get_rank()].tolist()
    loader = DataLoader(spectra, batch_size=24 // n_ranks, sampler=block, num_workers=1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(10, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    with Join([model]):
        for flux, redshift in loader:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(flux), redshift).backward()
            optimizer.step()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
