"""When our own code in a rank fails, a sound script neither passes nor fails."""

import json
import os
import subprocess
from pathlib import Path

import pytest

SOUND = (Path(__file__).parent / "subjects/sound/stops_together.py").read_text()
OURS = "sys.modules['_rankcheck_worker.{}']"


def check(folder, before_rankcheck="", before_script=""):
    (folder / "sitecustomize.py").write_text(
        f"import torch\n{before_rankcheck}" * bool(before_rankcheck)
    )
    (folder / "train.py").write_text(f"import sys\n{before_script}\n{SOUND}")
    command = ["rankcheck", "check", "train.py", "--cases=1", "--group=sim", "--json=report.json"]
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    properties = json.loads((folder / "report.json").read_text())["checks"][0]["properties"]
    verdicts = {each["name"]: each["verdict"] for each in properties}
    assert "fail" not in verdicts.values(), done.stdout
    return done, {name for name, verdict in verdicts.items() if verdict == "inconclusive"}


def test_the_script_passes_while_nothing_is_broken(tmp_path):
    assert check(tmp_path)[0].returncode == 0


def test_a_missing_target_leaves_what_needs_it_in_doubt(tmp_path):
    done, in_doubt = check(tmp_path, "del torch.serialization._open_zipfile_writer_file")
    assert done.returncode == 3 and in_doubt == {"files-ordered"}, done.stdout
    assert "_open_zipfile_writer_file" in done.stdout and "its own fault" in done.stdout


@pytest.mark.parametrize(
    "name", ["distributed.distributed_c10d._new_group_with_tag", "_C._nn._parse_to"]
)
def test_a_missing_name_that_every_run_needs_stops_the_check(tmp_path, name):
    done, _ = check(tmp_path, f"del torch.{name}")
    assert done.returncode == 3 and "a fault in rankcheck itself" in done.stdout, done
    assert name.rpartition(".")[2] in done.stdout


def test_an_observer_that_raises_leaves_what_needs_it_in_doubt(tmp_path):
    digests = OURS.format("drivers.script.observers.digests")
    done, in_doubt = check(tmp_path, before_script=f"{digests}.of_batch = lambda _: 1 / 0")
    assert done.returncode == 3 and in_doubt == {"data-sharded", "reshuffles"}, done.stdout
    assert "ZeroDivisionError" in done.stdout and "its own fault" in done.stdout


def test_a_private_name_that_a_rank_misses_is_not_the_scripts_error(tmp_path):
    group = OURS.format("c10d.calls")
    done, in_doubt = check(tmp_path, before_script=f"del {group}.Calls._locate")
    assert done.returncode == 3 and "completes" in in_doubt and "_locate" in done.stdout, done
