"""Makes chunks of random tokens for litdata, each with four blocks of 17."""

import sys
from pathlib import Path

import torch
from litdata.streaming import Cache, TokensLoader

Path(sys.argv[1]).mkdir()
cache = Cache(sys.argv[1], chunk_size=4 * 17, item_loader=TokensLoader())
torch.manual_seed(0)
for index in range(16):
    cache[index] = torch.randint(256, (17,), dtype=torch.int32)
cache.done()
cache.merge()
