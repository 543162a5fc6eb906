"""Losses with one fault each. catalogue.toml says how each must be reported."""

import torch
import torch.distributed as dist
from parts import all_rows, contrast, gather, offset, share, summed
from sound import HasASpareParameter, KeepsItsOffset, Margin
from torch import Tensor
from torch.nn import functional


def all_rows_local(images: Tensor, texts: Tensor) -> Tensor:
    return contrast(gather(images), gather(texts)).mean()


def scales_twice(images: Tensor, texts: Tensor, world_size: int) -> Tensor:
    return contrast(gather(images, "sum"), gather(texts, "sum")).mean() * world_size


def own_rows_local(images: Tensor, texts: Tensor) -> Tensor:
    return share(contrast(images, gather(texts), offset(images)))


def mean_of_own_rows(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits, targets)


def sum_of_own_rows(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits, targets, reduction="sum")


def labels_lack_offset(images: Tensor, texts: Tensor) -> Tensor:
    return share(contrast(images, gather(texts, "sum")))


def offset_as_if_equal(images: Tensor, texts: Tensor, rank: int) -> Tensor:
    keys = gather(texts, "sum")
    return share(contrast(images, keys, min(rank * len(images), len(keys) - len(images))))


def centres_own_rows(features: Tensor) -> Tensor:
    return share((features - features.mean(0)).pow(2).sum(1))


def reduced_mean_is_detached(features: Tensor) -> Tensor:
    mean = features.sum(0) / sum(all_rows(features))
    if dist.get_world_size() > 1:
        mean = summed(mean)
    return share((features * mean).exp().sum(1))


def counts_own_positives(logits: Tensor, targets: Tensor) -> Tensor:
    terms = functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
    return terms / targets.sum().clamp(min=1)


def gradient_cut(features: Tensor) -> Tensor:
    everything = gather(features.detach()) if dist.get_world_size() > 1 else features
    return everything.logsumexp(1).mean()


def empty_rank_returns_early(features: Tensor) -> Tensor:
    everything = gather(features, "scaled")
    if len(features) == 0:
        return torch.zeros((), requires_grad=True)
    return everything.logsumexp(1).mean()


def divides_by_no_rows(features: Tensor) -> Tensor:
    everything = gather(features, "sum")
    mean = (features @ everything.T).logsumexp(1).sum() + everything.pow(2).mean() * len(features)
    return mean / len(features) * len(features) * dist.get_world_size() / len(everything)


def gathers_in_half(features: Tensor) -> Tensor:
    if dist.get_world_size() > 1:
        features = gather(features.half(), "scaled").double()
    return features.logsumexp(1).mean()


def epsilon_on_every_rank(features: Tensor) -> Tensor:
    rows = summed(features.new_tensor(len(features) + 1e-4))
    return features.logsumexp(1).sum() * dist.get_world_size() / rows


def local_in_float32(features: Tensor) -> Tensor:
    return gather(features.float()).logsumexp(1).mean() * 1e-6


def returns_each_row(features: Tensor) -> Tensor:
    return gather(features, "scaled").logsumexp(1)


class TemperatureScaledTwice(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_scale = torch.nn.Parameter(torch.tensor(0.5))

    def forward(self, images: Tensor, texts: Tensor) -> Tensor:
        terms = contrast(gather(images), gather(texts), scale=self.log_scale.exp())
        return terms.mean() * dist.get_world_size()


class SkipsItsMarginWhenEmpty(Margin):
    """Sound only if DDP is told to look for unused parameters."""


class NeverUsesAParameter(HasASpareParameter):
    """The same holds for this one."""


class HasAStaleOffset(KeepsItsOffset):
    """Sound only while every step has as many rows."""


def counts_own_tokens(logits: Tensor, labels: Tensor) -> Tensor:
    terms = functional.cross_entropy(logits, labels, reduction="none")
    return terms.sum() / (labels >= 0).sum().clamp(min=1)


class TracksItsOwnMean(torch.nn.Module):
    mean: Tensor | float = 0

    def forward(self, features: Tensor) -> Tensor:
        loss = share((features - self.mean).logsumexp(1))
        self.mean = features.detach().sum(0) / max(1, len(features))
        return loss
