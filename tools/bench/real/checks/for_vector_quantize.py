from functools import partial
from typing import Any

import rankcheck as rc
import torch
from torch import Tensor
from vector_quantize_pytorch import ResidualVQ, VectorQuantize

BATCH = rc.rows(4, 3, dtype=torch.float32, per_rank="nonempty")


def train(model: Any, x: Tensor) -> None:
    """Starts from rank 0's state, as DDP does. The codebooks must then stay the same."""
    for tensor in model.state_dict().values():
        torch.distributed.broadcast(tensor, 0)
    for _ in range(2):
        model(x)
        rc.same_on_all_ranks(dict(model.state_dict()))


@rc.given(x=BATCH)
def test_learnt_codebook(x: Tensor) -> None:
    model = VectorQuantize(
        dim=3,
        codebook_size=4,
        learnable_codebook=True,
        ema_update=False,
        in_place_codebook_optimizer=partial(torch.optim.SGD, lr=0.1),
        sync_codebook=True,
    )
    train(model, x)


@rc.given(x=BATCH, distributed=rc.booleans())
def test_expiry(x: Tensor, distributed: bool) -> None:
    model = VectorQuantize(
        dim=3,
        codebook_size=4,
        threshold_ema_dead_code=2,
        distributed_replace_codes=distributed,
        sync_codebook=True,
    )
    train(model, x)


@rc.given(x=BATCH, dropout=rc.booleans())
def test_residual_dropout(x: Tensor, dropout: bool) -> None:
    model = ResidualVQ(
        dim=3, num_quantizers=3, codebook_size=4, quantize_dropout=dropout, sync_codebook=True
    )
    train(model, x)
