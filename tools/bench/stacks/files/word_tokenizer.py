"""The tiny Llama's tokenizer, with the interface that torchtune asks for."""

import json
from pathlib import Path


class Tokenizer:
    pad_id, bos_id, eos_id, max_seq_len = 0, 1, 2, None

    def __init__(self, path: str) -> None:
        self.ids: dict[str, int] = json.loads(Path(path).read_text())["model"]["vocab"]

    def encode(self, text: str, add_bos: bool = True, add_eos: bool = True) -> list[int]:
        words = [self.ids[word] for word in text.split()]
        return [self.bos_id] * add_bos + words + [self.eos_id] * add_eos
