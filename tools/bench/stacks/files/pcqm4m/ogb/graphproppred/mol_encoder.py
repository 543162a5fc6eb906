"""Embeddings of the one feature that each of our atoms and bonds has."""

import torch


class AtomEncoder(torch.nn.Embedding):
    def __init__(self, emb_dim: int) -> None:
        super().__init__(8, emb_dim)


BondEncoder = AtomEncoder
