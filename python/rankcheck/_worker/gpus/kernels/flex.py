"""Flex attention, by torch's own unfused form of it, through which autograd finds its way."""

from __future__ import annotations

import sys
from typing import Any

from ...base import patches, table
from .. import autocast
from .standing_in import standing_in


@standing_in("flex_attention")
def _unfused(query: Any, key: Any, value: Any, *rest: Any) -> Any:
    inputs = autocast.lowered([query, key, value])
    with autocast.without():
        return sys.modules["torch._higher_order_ops.flex_attention"].math_attention(*inputs, *rest)


def install() -> None:
    patches.put(table.FLEX, {"flex_attention_hop": _unfused})
