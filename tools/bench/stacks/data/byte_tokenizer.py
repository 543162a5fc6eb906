"""Makes a tokenizer of single bytes in the folder from which nanochat loads one."""

import pickle
import sys
from pathlib import Path

import tiktoken
import torch

target = Path(sys.argv[1])
target.mkdir(parents=True, exist_ok=True)
ranks = {bytes([byte]): byte for byte in range(255)}
encoding = tiktoken.Encoding(
    "bytes", pat_str=r"\s*\S+", mergeable_ranks=ranks, special_tokens={"<|bos|>": 255}
)
(target / "tokenizer.pkl").write_bytes(pickle.dumps(encoding))
torch.save(torch.tensor([1] * 255 + [0], dtype=torch.int32), target / "token_bytes.pt")
