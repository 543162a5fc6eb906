"""`rankcheck golden generate`."""

import argparse
import importlib.util
import os
import signal
import sys
import tempfile
from pathlib import Path

import torch

from . import collectives, fixture, gathers, gloo, samplers, stratified


def _make_files(export: bool) -> dict[str, bytes]:
    torch.set_num_threads(1)  # The ranks are forks, and a pool of threads does not survive one.
    kinds = {
        "gather": list(gathers.cases()),
        **{kind: list(collectives.cases(kind)) for kind in collectives.KINDS},
        "sampler": list(samplers.cases()),
        "stratified": list(stratified.cases()),
    }
    gloo.answer([case for cases in kinds.values() for case in cases])
    files = {f"{kind}.json": fixture.to_json(kind, cases) for kind, cases in kinds.items()}
    if export:
        files |= {f"{k}.safetensors": fixture.to_safetensors(cases) for k, cases in kinds.items()}
    return files


def _write_files(folder: Path, files: dict[str, bytes], force: bool) -> None:
    """Nothing is put in place until all of it has been written."""
    for name, content in files.items():
        path = folder / name
        if path.is_dir():
            raise FileExistsError(f"{path} is a folder")
        if os.path.lexists(path) and not (
            force or (path.is_file() and path.read_bytes() == content)
        ):
            raise FileExistsError(f"{path} exists and differs; --force replaces it")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as drafts:
        for name, content in files.items():
            Path(drafts, name).write_bytes(content)
        for name in files:
            Path(drafts, name).replace(folder / name)


def main() -> int:
    parser = argparse.ArgumentParser(prog="rankcheck golden generate")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--format", choices=("json", "safetensors"), default="json")
    parser.add_argument("--force", action="store_true")
    options = parser.parse_args()
    export = options.format == "safetensors"
    if export and importlib.util.find_spec("safetensors") is None:
        print("rankcheck: --format safetensors needs `pip install safetensors`", file=sys.stderr)
        return 2
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))  # so that drafts and ranks are cleared
    try:
        files = _make_files(export)
        _write_files(options.output, files, options.force)
    except OSError as error:
        print(f"rankcheck: cannot write to {options.output}: {error}", file=sys.stderr)
        return 2
    except (RuntimeError, KeyboardInterrupt) as error:
        print(f"rankcheck: could not finish: {str(error) or 'interrupted'}", file=sys.stderr)
        return 3
    print(f"wrote {len(files)} files to {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
