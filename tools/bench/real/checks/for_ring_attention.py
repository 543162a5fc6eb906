from typing import Any

import rankcheck as rc
import ring_attention_pytorch
from ring_attention_pytorch.distributed import AllGather
from torch import Tensor


def gather(tensor: Tensor) -> Any:
    return AllGather()(tensor)[0]


@rc.given(
    q=rc.tensors(1, 2, 1, 3, low=-1, high=1),
    k=rc.tensors(1, 2, "length", 3, low=-1, high=1),
    v=rc.tensors(1, 2, "length", 3),
    length=rc.integers(1, 32),
)
def test_tree_decoding(q: Tensor, k: Tensor, v: Tensor, length: int) -> None:
    rc.same_as_one_process(ring_attention_pytorch.tree_attn_decode(q, k, v))
