"""Stand-ins for the classes through which NCCL is configured, for a torch that has no NCCL."""

from __future__ import annotations

import dataclasses
import datetime
from typing import Any

from torch._C import _distributed_c10d

VERSION = (2, 30, 0)
TIMEOUT = datetime.timedelta(minutes=10)

_UNSET = -(2**31)  # as NCCL marks it
# DeviceMesh tells options from a backend's name by this class.
_Options: Any = getattr(_distributed_c10d.Backend, "Options", object)


@dataclasses.dataclass
class NCCLConfig:
    blocking: int = _UNSET
    cga_cluster_size: int = _UNSET
    collnet_enable: int = _UNSET
    cta_policy: int = _UNSET
    max_ctas: int = _UNSET
    min_ctas: int = _UNSET
    nvls_ctas: int = _UNSET
    split_share: int = _UNSET
    traffic_class: int = _UNSET
    comm_name: str | None = None
    net_name: str | None = None


class Options(_Options):  # type: ignore[misc]
    def __init__(self, is_high_priority_stream: bool = False) -> None:
        if _Options is not object:
            super().__init__("nccl")
        self.is_high_priority_stream = is_high_priority_stream
        self.config = NCCLConfig()
        self._timeout = TIMEOUT
        self.split_from, self.split_color = None, -2


class ProcessGroupNCCL:
    Options, NCCLConfig = Options, NCCLConfig
    NCCL_CTA_POLICY_DEFAULT, NCCL_CTA_POLICY_EFFICIENCY, NCCL_CTA_POLICY_ZERO = range(3)
    get_build_nccl_version = get_runtime_nccl_version = staticmethod(lambda: VERSION)
