from typing import Any

import torch
from sentence_transformers.sentence_transformer.losses import GISTEmbedLoss
from tokenizers import Tokenizer, models
from torch import Tensor
from transformers import PreTrainedTokenizerFast


class Encoder(torch.nn.Module):
    """Stands in for the model and for its guide: the features are the embeddings already."""

    max_seq_length = 8
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"a": 0}, "a")))

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        return features


def gist(anchors: Tensor, positives: Tensor) -> Any:
    """Anchors are not gathered, so contrasting them could not give what one process gives."""
    loss = GISTEmbedLoss(
        Encoder(), Encoder(), margin=0.1, contrast_anchors=False, gather_across_devices=True
    )
    return loss([{"sentence_embedding": each} for each in (anchors, positives)], None)
