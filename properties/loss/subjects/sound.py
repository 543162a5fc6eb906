"""Losses that keep their contracts, each written in another way."""

import torch
import torch.distributed as dist
from parts import contrast, gather, offset, share, summed
from torch import Tensor
from torch.nn import functional


def all_rows_summing(images: Tensor, texts: Tensor) -> Tensor:
    return contrast(gather(images, "sum"), gather(texts, "sum")).mean()


def all_rows_local(images: Tensor, texts: Tensor) -> Tensor:
    return contrast(gather(images), gather(texts)).mean()


def own_rows_summing(images: Tensor, texts: Tensor) -> Tensor:
    return share(contrast(images, gather(texts, "sum"), offset(images)))


def mean_of_own_rows(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits, targets)


def mean_of_all_rows(logits: Tensor, targets: Tensor) -> Tensor:
    return share(functional.cross_entropy(logits, targets, reduction="none"))


def positives_in_float32(logits: Tensor, targets: Tensor, world_size: int) -> Tensor:
    terms = functional.binary_cross_entropy_with_logits(
        logits.float(), targets.float(), reduction="none"
    )
    return (terms.sum() * world_size / summed(targets.float().sum()).clamp(min=1)).double()


def float32_weights(features: Tensor) -> Tensor:
    """It raises for float64 features."""
    mixing = torch.ones(features.shape[1], 2).tril()
    return share((features @ mixing).logsumexp(1))


def shuffles_rows(features: Tensor) -> Tensor:
    """It draws random numbers that make no difference."""
    return share(features[torch.randperm(len(features))].logsumexp(1))


class Temperature(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_scale = torch.nn.Parameter(torch.rand(()))

    def forward(self, images: Tensor, texts: Tensor) -> Tensor:
        images, texts = gather(images, "scaled"), gather(texts, "scaled")
        return contrast(images, texts, scale=self.log_scale.exp()).mean()


class HasASpareParameter(Temperature):
    """Needs unused-parameters=found."""

    def __init__(self) -> None:
        super().__init__()
        self.spare = torch.nn.Parameter(torch.zeros(2))


class KeepsItsOffset:
    """Needs batch-size=fixed: its rows' offset is that of the first step."""

    start: int | None = None

    def __call__(self, images: Tensor, texts: Tensor) -> Tensor:
        if self.start is None:
            self.start = offset(images)
        return share(contrast(images, gather(texts, "sum"), self.start))


class RunningCentre(torch.nn.Module):
    """Each call changes what the next one computes."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.centre = torch.nn.Buffer(torch.zeros(num_classes))

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        self.centre += gather(teacher.detach()).mean(0)
        wanted = (teacher.detach() - self.centre).softmax(1)
        return share(-(wanted * student.log_softmax(1)).sum(1))


_queue: list[Tensor] = []


def with_a_queue(features: Tensor) -> Tensor:
    """It keeps its state in a global."""
    _queue.append(gather(features.detach()))
    return (features @ torch.cat(_queue).T).logsumexp(1).sum() * dist.get_world_size()


class Margin(torch.nn.Module):
    """Needs unused-parameters=found, since a rank without rows does not use its parameter."""

    def __init__(self) -> None:
        super().__init__()
        self.margin = torch.nn.Parameter(torch.tensor(0.5))

    def forward(self, features: Tensor) -> Tensor:
        terms = features.logsumexp(1)
        return share((terms + self.margin).pow(2) if len(terms) else terms)


def mean_of_all_tokens(logits: Tensor, labels: Tensor, world_size: int) -> Tensor:
    total = functional.cross_entropy(logits, labels, reduction="sum", ignore_index=255)
    return total * world_size / summed((labels != 255).sum())


def picks_by_its_labels(logits: Tensor, labels: Tensor) -> Tensor:
    """It would raise for a label that is no class."""
    return share(logits.logsumexp(1) - logits.gather(1, labels[:, None])[:, 0])
