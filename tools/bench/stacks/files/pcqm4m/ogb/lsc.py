"""Rings of random atoms in place of PCQM4Mv2, and their mean absolute error."""

import torch
from torch_geometric.data import Data, InMemoryDataset

PARTS = {"train": 24, "valid": 8, "test-dev": 4, "test-challenge": 4}


def ring(random: torch.Generator) -> Data:
    size = int(torch.randint(3, 8, (), generator=random))
    atoms, bonds = torch.randint(8, (2, size), generator=random)
    ends = torch.stack([torch.arange(size), torch.arange(size).roll(1)])
    return Data(x=atoms, edge_index=ends, edge_attr=bonds, y=atoms.float().mean(0, keepdim=True))


class PygPCQM4Mv2Dataset(InMemoryDataset):
    def __init__(self, root: str) -> None:
        super().__init__()
        random = torch.Generator().manual_seed(0)
        self.data, self.slices = self.collate([ring(random) for _ in range(sum(PARTS.values()))])

    def get_idx_split(self) -> dict[str, torch.Tensor]:
        return dict(zip(PARTS, torch.arange(len(self)).split(list(PARTS.values())), strict=True))


class PCQM4Mv2Evaluator:
    def eval(self, values: dict[str, torch.Tensor]) -> dict[str, float]:
        return {"mae": float((values["y_true"] - values["y_pred"]).abs().mean())}
