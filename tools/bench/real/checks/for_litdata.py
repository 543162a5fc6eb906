import functools
import tempfile
from typing import Any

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
