import functools
import os
import tempfile
from typing import Any

os.environ.update(LITDATA_DISABLE_VERSION_CHECK="1")

import pandas  # noqa: F401 (or else litdata imports it in every rank)
from litdata import StreamingDataLoader, StreamingDataset
from litdata.streaming.writer import BinaryWriter


@functools.cache
def chunks(size: int) -> str:
    """What `litdata.optimize` writes, without the seconds that its processes take to start."""
    folder = tempfile.mkdtemp()
    writer = BinaryWriter(folder, chunk_size=5)
    for sample in range(size):
        writer[sample] = {"id": sample}
    writer.done()
    writer._merge_no_wait()
    return folder


def loader(size: int, batch_size: int, num_workers: int, seed: int, shuffle: bool) -> Any:
    dataset = StreamingDataset(chunks(size), shuffle=shuffle, seed=seed)
    return StreamingDataLoader(dataset, batch_size=batch_size, num_workers=num_workers)
