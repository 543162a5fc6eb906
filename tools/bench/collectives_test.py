import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import torch
from rankcheck._bench import _ranks


def test_prints_tables_and_a_plot_and_says_that_mpi_is_absent(tmp_path):
    (tmp_path / "rankcheck-bench-shm").symlink_to(shutil.which("rankcheck-bench-shm"))
    command = [sys.executable, "-m", "rankcheck._bench.collectives", "--seconds=0", "--max-kib=4"]
    command += ["--only", "c++", "python", "gather", "--svg", tmp_path / "plot.svg"]
    said = subprocess.check_output(command, text=True, env={**os.environ, "PATH": str(tmp_path)})
    assert "No figures for Open MPI" in said
    assert said.count(" 1 KiB |") == 3
    lines = ElementTree.parse(tmp_path / "plot.svg").findall("{*}polyline")
    assert len(lines) == 4 * 4 + 4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_wrong_result_ends_the_benchmark(monkeypatch, capfd):
    monkeypatch.setattr(torch.distributed, "all_to_all_single", lambda *tensors, group: None)
    with pytest.raises(RuntimeError, match="a rank failed"):
        _ranks.run(_ranks.collectives, 2, [1024], 0)
    assert "all_to_all on shm gave a wrong result" in capfd.readouterr().err
