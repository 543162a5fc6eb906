from typing import Any

from lightning_fabric.utilities.distributed import DistributedSamplerWrapper


def wrapped(sampler: Any, num_replicas: int, rank: int) -> Any:
    """As Lightning wraps a custom sampler, whose order it keeps."""
    return DistributedSamplerWrapper(sampler, num_replicas=num_replicas, rank=rank, shuffle=False)
