import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import torch
from rankcheck._bench import _ranks, _spells, collectives


def test_prints_tables_and_a_plot_and_says_that_mpi_is_absent(tmp_path):
    (tmp_path / "rankcheck-bench-shm").symlink_to(shutil.which("rankcheck-bench-shm"))
    command = [sys.executable, "-m", "rankcheck._bench.collectives", "--seconds=0", "--max-kib=4"]
    command += ["--only", "c++", "python", "gather", "--svg", tmp_path / "plot.svg"]
    said = subprocess.check_output(command, text=True, env={**os.environ, "PATH": str(tmp_path)})
    assert "No figures for Open MPI" in said
    assert said.count(" 1 KiB |") == 3
    plot = ElementTree.parse(tmp_path / "plot.svg")
    words = {text.text for text in plot.findall(".//{*}text")}
    assert {*collectives.COLLECTIVES, "1 KiB", "4 KiB", "shm from C++", "memcpy"} <= words
    assert "Open MPI from C++" not in words
    styles = [path.get("style", "") for path in plot.findall(".//{*}path")]
    # Our two lines, in each panel and in the legend.
    assert sum("stroke: #0072b2" in style for style in styles) == 2 * (4 + 1)


@pytest.mark.parametrize(("later", "due"), [(3.0, {"fast": 6, "slow": 4}), (1.2, {"fast": 10})])
def test_rounds_are_slow_only_if_the_plain_copy_was(later, due):
    rounds = [{("shm", "plain copy"): {1024: time}} for time in [1.0] * 6 + [later] * 4]
    spells = _spells.by_spell(rounds, "shm", 1024)
    assert {name: len(found) for name, found in spells.items()} == due


def test_the_same_figures_give_the_same_plot():
    figures = {("shm", call): {1024: 0.5, 4096: 20.0} for call in collectives.COLLECTIVES}
    assert collectives.plot(figures, {}) == collectives.plot(figures, {})


def test_a_plot_without_matplotlib_is_refused_before_measuring(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setattr(sys, "argv", ["collectives", "--svg", str(tmp_path / "plot.svg")])
    with pytest.raises(SystemExit):
        collectives.main()
    printed = capsys.readouterr()
    assert "--svg needs matplotlib" in printed.err
    assert printed.out == ""


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_wrong_result_ends_the_benchmark(monkeypatch, capfd):
    monkeypatch.setattr(torch.distributed, "all_to_all_single", lambda *tensors, group: None)
    with pytest.raises(RuntimeError, match="a rank failed"):
        _ranks.run(_ranks.collectives, 2, [1024], 0)
    assert "all_to_all on shm gave a wrong result" in capfd.readouterr().err
