from typing import Any

import torch
from datasets import Dataset
from sentence_transformers.sampler import GroupByLabelBatchSampler


def by_label(labels: Any, batch_size: int, seed: int) -> Any:
    dataset = Dataset.from_dict({"label": labels})
    return GroupByLabelBatchSampler(dataset, batch_size, True, ["label"], torch.Generator(), seed)
