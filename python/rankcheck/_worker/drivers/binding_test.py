from torch.utils.data import DistributedSampler

from rankcheck._worker.drivers.binding import Binding

OFFERS = {name: (name,) for name in ("dataset", "num_replicas", "rank", "shuffle", "seed")}


class HandsAllOn(DistributedSampler):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


class SettlesSome(HandsAllOn):
    def __init__(self, **kwargs):
        super().__init__(shuffle=False, **kwargs)


class SettlesByPosition(DistributedSampler):
    def __init__(self, **kwargs):
        super().__init__(range(3), 1, **kwargs)


class Swallows(DistributedSampler):
    def __init__(self, dataset, **kwargs):
        super().__init__(dataset)


class Edits(DistributedSampler):
    def __init__(self, dataset, **kwargs):
        kwargs["seed"] = 0
        super().__init__(dataset, **kwargs)


def takes(subject):
    return set(Binding(subject, 0, OFFERS, {}, "").takes)


def test_a_class_takes_what_it_hands_to_its_base():
    assert takes(HandsAllOn) == set(OFFERS)
    assert takes(SettlesSome) == set(OFFERS) - {"shuffle"}
    assert takes(SettlesByPosition) == {"rank", "shuffle", "seed"}
    offered = {"dataset": range(4), "num_replicas": 2, "rank": 1, "shuffle": True}
    assert list(Binding(SettlesSome, 0, OFFERS, {}, "")((), offered)) == [1, 3]


def test_keywords_that_may_not_reach_the_base_are_not_offered():
    assert takes(Swallows) == takes(Edits) == {"dataset"}
