import functools
import json
import tempfile
from pathlib import Path
from typing import Any

import webdataset as wds


@functools.cache
def as_tar(file: str) -> str:
    path = f"{tempfile.mkdtemp()}/shard.tar"
    with wds.TarWriter(path) as tar:
        for record in map(json.loads, Path(file).read_text().splitlines()):
            tar.write({"__key__": str(record["id"]), "cls": record["id"]})
    return path


def loader(files: list[str], num_workers: int) -> Any:
    urls = [as_tar(file) for file in files]
    stream = wds.WebDataset(urls, shardshuffle=False, nodesplitter=wds.split_by_node)
    return wds.WebLoader(stream.decode(), batch_size=None, num_workers=num_workers)
