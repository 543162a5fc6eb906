"""Stands in for the library `evaluate`, which downloads its metrics. Each is plain accuracy."""

from collections.abc import Iterable
from typing import SupportsInt

Labels = Iterable[SupportsInt]


class Accuracy:
    def __init__(self) -> None:
        self.hits: list[bool] = []

    def add_batch(self, predictions: Labels, references: Labels) -> None:
        self.hits += [int(p) == int(r) for p, r in zip(predictions, references, strict=True)]

    def compute(self, predictions: Labels = (), references: Labels = ()) -> dict[str, float]:
        self.add_batch(predictions, references)
        hits, self.hits = self.hits, []
        return dict.fromkeys(["accuracy", "f1"], sum(hits) / len(hits))


def load(*names: str, **options: object) -> Accuracy:
    return Accuracy()
