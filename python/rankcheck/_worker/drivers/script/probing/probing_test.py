"""How a rank's tensors are found in the one process's weights, and how batches are joined."""

import pytest
import torch

from rankcheck._worker.drivers.script.probing import lists
from rankcheck._worker.drivers.script.probing.batches import Batches
from rankcheck._worker.drivers.script.probing.layout import Layout
from rankcheck._worker.drivers.script.probing.pieces import Piece
from rankcheck._worker.drivers.script.probing.stash import Stash
from rankcheck._worker.drivers.script.probing.wholes import Wholes, Writer


@pytest.fixture
def stash(tmp_path):
    return Stash(str(tmp_path / "runs"))


@pytest.fixture
def weights():
    generator = torch.Generator().manual_seed(0)
    shapes = {"qkv": (24, 20), "bias": (24,), "out": (20, 24)}
    return {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}


@pytest.fixture
def wholes(stash, weights):
    writer = Writer(stash)
    for name, each in weights.items():
        writer.add(name, each)
    writer.close()
    return Wholes(stash)


def sketch_of(whole):
    return Piece("", whole.numel(), range(whole.numel())).sketch(whole)


def added_up(found):
    sums = {}
    for tensor, pieces in found:
        for piece in pieces:
            sums[piece.name] = sums.get(piece.name, 0) + piece.sketch(tensor)
    return sums


def test_a_sketch_nearly_keeps_lengths_and_angles():
    a, b = torch.randn(2, 254, 254, generator=torch.Generator().manual_seed(0))
    assert sketch_of(a).norm() / a.norm() == pytest.approx(1, abs=0.2)
    assert torch.cosine_similarity(sketch_of(a), sketch_of(a + b), 0) == pytest.approx(
        0.71, abs=0.15
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("order", [("qkv", "bias", "out"), ("out", "bias", "qkv")])
def test_padded_flat_shards_add_up_to_the_weights(wholes, weights, order, dtype):
    flat = torch.cat([part for name in order for part in (weights[name].flatten(), torch.zeros(3))])
    shards = flat.to(dtype).chunk(3)
    sums = added_up(
        (each, Layout(wholes, rank).pieces_of(each)) for rank, each in enumerate(shards)
    )
    due = {name: sketch_of(x.to(dtype)) for name, x in weights.items()}
    torch.testing.assert_close(sums, due, rtol=0, atol=1e-5)


def test_a_tensor_of_other_values_is_not_found(wholes):
    assert Layout(wholes, 0).pieces_of(torch.arange(100.0) + 50) == []


def test_the_shards_of_a_fused_weight_are_found_by_their_values(wholes, weights):
    found = []
    for rank in range(2):
        shard = torch.cat([each.chunk(2)[rank] for each in weights["qkv"].chunk(3)])
        (layout := Layout(wholes, rank)).settle({"qkv": shard})
        found.append((shard, layout.pieces_of(shard)))
    torch.testing.assert_close(
        added_up(found), {"qkv": sketch_of(weights["qkv"])}, rtol=0, atol=1e-5
    )


def test_a_shard_with_its_own_values_gets_the_ranks_slice(wholes, weights):
    Layout(wholes, 1).settle({"out": (shard := torch.rand(20, 12))})
    assert shard.equal(weights["out"][:, 12:])


def test_a_stage_is_found_under_another_name(wholes, weights):
    (layout := Layout(wholes, 1)).settle({"qkv": (own := weights["out"].clone())})
    assert [each.name for each in layout.pieces_of(own)] == ["out"] and own.equal(weights["out"])


def test_a_rank_with_every_name_goes_by_them_though_its_draws_are_shifted(wholes, weights):
    own = {**weights, "qkv": weights["out"].clone().view(24, 20)}
    (layout := Layout(wholes, 1)).settle(own)
    assert [each.name for each in layout.pieces_of(own["qkv"])] == ["qkv"]
    assert own["qkv"].equal(weights["qkv"])


def test_batches_are_joined_and_one_that_ranks_share_counts_once(stash):
    for name, value in (("a", 1), ("b", 1), ("c", 2)):
        Batches(stash, name, [name], 1).batch("site", {"x": torch.full((2, 3), value)})
    joined = Batches(stash, None, ["a", "b", "c"], 1)
    assert (
        joined.batch("site", {"x": torch.zeros(2, 3)})["x"].tolist()
        == [[1] * 3] * 2 + [[2] * 3] * 2
    )
    assert joined.batch("site", {"x": torch.zeros(2, 6)})["x"].tolist() == [[1, 1, 1, 2, 2, 2]] * 2


def experts(*numbers):
    return {f"layers.0.experts.{number}.weight" for number in numbers}


def test_a_shortened_list_stands_for_the_ranks_stretch_of_the_whole_one():
    found = lists.members({"head", *experts(0, 1)}, {"head", *experts(0, 1, 2, 3)}, 3)
    assert {name: due[0] for name, due in found.items()} == dict(
        zip(sorted(experts(0, 1)), sorted(experts(2, 3)), strict=True)
    )


@pytest.mark.parametrize(
    "own", [experts(0, 1), {"head", *experts(2, 3)}, {"head", *experts(0, 1, 2)}]
)
def test_a_stage_or_a_list_with_other_numbers_keeps_its_names(own):
    assert lists.members(own, {"head", *experts(0, 1, 2, 3)}, 1) == {}
