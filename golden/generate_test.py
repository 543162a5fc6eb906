import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import torch
from rankcheck._golden import fixture, samplers, stratified
from safetensors.torch import load_file

ROOT = Path(__file__).parents[1]
COMMITTED = ROOT / "golden" / "fixtures"


def generate(folder, *flags):
    command = ["rankcheck", "golden", "generate", "-o", folder, *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made") / "new"
    run = generate(folder, "--format", "safetensors")
    assert run.returncode == 0, run.stderr
    return folder


def test_the_committed_set_is_what_the_generator_makes(made):
    def without_versions(folder):
        files = contents(folder, "*.json").items()
        return {name: re.sub(r'"versions": .*', "", text.decode()) for name, text in files}

    assert without_versions(made) == without_versions(COMMITTED), (
        "run: rankcheck golden generate -o golden/fixtures --force"
    )
    assert json.loads((made / "gather.json").read_text())["versions"]["torch"] == torch.__version__
    assert sum(map(len, contents(COMMITTED).values())) < 1_000_000


def test_only_force_replaces_a_file_and_the_bytes_repeat(made, tmp_path):
    (tmp_path / "sampler.json").write_text("mine")
    refused = generate(tmp_path)
    assert refused.returncode == 2
    assert "sampler.json exists and differs; --force" in refused.stderr
    assert contents(tmp_path) == {"sampler.json": b"mine"}

    assert generate(tmp_path, "--force", "--format=safetensors").returncode == 0
    assert contents(tmp_path) == contents(made)


def test_the_export_holds_the_same_bits(made):
    tensors = load_file(made / "gather.safetensors")
    assert tensors["gather-sum-one-row-each/expected/1/gradient"].tolist() == [22]
    output = tensors["gather-extremes-bfloat16/expected/0/output"]
    assert output.dtype == torch.bfloat16
    assert output.view(torch.int16)[3:6].tolist() == [-0x8000, 0x7FC0, 0x7FC1]
    indices = load_file(made / "sampler.safetensors")["sampler-torch-wide-seed/expected/0/indices"]
    assert indices.tolist() == [4, 7, 3, 0, 6]


@pytest.mark.parametrize("path", sorted(COMMITTED.iterdir()), ids=lambda path: path.stem)
def test_the_set_fits_the_schema(path):
    schema = json.loads((ROOT / "golden" / "fixture.schema.json").read_text())
    saved = json.loads(path.read_text())
    jsonschema.validate(saved, schema)
    del saved["cases"][0]["expected"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(saved, schema)


def test_what_json_cannot_carry_is_a_string():
    floats = fixture.tensor([-0.0, float("nan"), float("-inf"), 0.1], torch.bfloat16)
    integers = torch.tensor([2**53, 2**53 + 1])
    case = fixture.Case("id", "", {}, {"inputs": [floats, integers]}, refused="why")
    inputs = json.loads(fixture.to_json("gather", [case]))["cases"][0]["case"]["inputs"]
    assert inputs[0]["data"] == ["-0", "NaN", "-Infinity", 0.10009765625]
    assert inputs[1]["data"] == [2**53, "9007199254740993"]


def test_the_stratified_stream_is_a_prefix_of_ignites_own():
    cases = json.loads((ROOT / "impl" / "vectors" / "stratified.json").read_text())["cases"]
    assert cases
    for case in cases:
        for rank, due in enumerate(case["ranks"]):
            got = stratified.batches(case, rank)
            assert got
            assert got == due[: len(got)]


def test_the_python_order_is_cpythons():
    case = {"size": 10, "world": 1, "shuffle": True, "seed": -2, "epoch": 1, "drop_last": False}
    assert samplers.indices(case, 0, "python", "pad") == [6, 8, 9, 7, 5, 3, 0, 4, 1, 2]


def test_the_script_in_the_manual_needs_only_the_standard_library(tmp_path):
    script = ROOT / "examples" / "read_fixture.py"
    assert script.read_text().partition("\n\n")[2] in (ROOT / "docs" / "fixtures.md").read_text()

    def run(path):
        command = [sys.executable, "-I", "-S", script, path]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert run(COMMITTED / "all_to_all.json").stdout == "19 cases match\n"
    spoilt = tmp_path / "spoilt.json"
    spoilt.write_text((COMMITTED / "all_to_all.json").read_text().replace("20.0", "21.0", 1))
    assert "all_to_all-two-ranks" in run(spoilt).stderr
