"""Cases, and their exact spelling as JSON."""

import json
import math
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

Data = dict[str, Any]

_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_USUAL_NAN = {
    torch.float16: 0x7E00,
    torch.bfloat16: 0x7FC0,
    torch.float32: 0x7FC00000,
    torch.float64: 0x7FF8000000000000,
}


@dataclass
class Case:
    id: str
    catches: str
    contract: dict[str, str]
    data: Data
    by_value: Sequence[str] = ()
    expected: list[Data | None] = field(default_factory=list)
    refused: str = ""
    # Computes a member's entry of `expected`, on its real process group.
    answer: Callable[[Any], Data] | None = None

    def written(self) -> Data:
        """As in the file, but with its tensors still tensors."""
        entry = {"id": self.id, "catches": self.catches, "contract": self.contract}
        if self.refused:
            return {**entry, "case": self.data, "refused": self.refused}
        loose = {"by_value": list(self.by_value)} if self.by_value else {}
        return {**entry, "case": self.data, **loose, "expected": self.expected}


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def tensor(values: Any, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Every NaN gets the usual bits, which a conversion does not promise on every processor."""
    made = torch.tensor(values, dtype=dtype)
    if dtype.is_floating_point:
        bits_of(made)[made.isnan()] = _USUAL_NAN[dtype]
    return made


def bits_of(floats: torch.Tensor) -> torch.Tensor:
    return floats.view(_INTEGERS[floats.element_size()])


def _spell_float(value: float, bits: int, dtype: torch.dtype) -> float | str:
    if math.isnan(value):
        return "NaN" if bits == _USUAL_NAN[dtype] else hex(bits % 256**dtype.itemsize)
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return "-0" if value == 0 and bits != 0 else value


def _spell(values: torch.Tensor) -> Data:
    flat = values.flatten()
    if values.is_floating_point():
        pairs = zip(flat.tolist(), bits_of(flat).tolist(), strict=True)
        data = [_spell_float(value, bits, values.dtype) for value, bits in pairs]
    else:
        data = [value if abs(value) <= 2**53 else str(value) for value in flat.tolist()]
    return {"dtype": name_of(values.dtype), "shape": list(values.shape), "data": data}


def _lay_out(value: Any, margin: str) -> str:
    """A tensor or a list of numbers takes one line, and so does anything else that fits on one."""
    line = json.dumps(value, default=_spell, allow_nan=False)
    if not isinstance(value, (dict, list)) or len(margin + line) <= 88:
        return line
    inner = margin + "  "
    if isinstance(value, dict):
        items = [f"{inner}{json.dumps(key)}: {_lay_out(v, inner)}" for key, v in value.items()]
        return "{\n" + ",\n".join(items) + f"\n{margin}}}"
    if not any(isinstance(item, (dict, list, torch.Tensor)) for item in value):
        return line
    return "[\n" + ",\n".join(inner + _lay_out(item, inner) for item in value) + f"\n{margin}]"


def to_json(kind: str, cases: Sequence[Case]) -> bytes:
    fixture = {
        "format": 1,
        "kind": kind,
        "origin": "golden",
        "versions": {"python": platform.python_version(), "torch": str(torch.__version__)},
        "cases": [case.written() for case in cases],
    }
    return (_lay_out(fixture, "") + "\n").encode()


def _named_tensors(value: Any, path: str) -> dict[str, torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return {path: value.clone(memory_format=torch.contiguous_format)}
    if path.endswith(("/indices", "/batches")):
        return {path: torch.tensor(value, dtype=torch.int64)}
    if not isinstance(value, (dict, list)):
        return {}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in _named_tensors(item, f"{path}/{key}").items()}


def to_safetensors(cases: Sequence[Case]) -> bytes:
    """Each tensor under its case's id and its place there, as in ID/expected/0/output."""
    from safetensors.torch import save

    return save({k: v for c in cases for k, v in _named_tensors(c.written(), c.id).items()})
