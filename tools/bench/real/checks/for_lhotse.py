from collections.abc import Iterator
from typing import Any

from lhotse import CutSet, MonoCut
from lhotse.dataset.sampling import SimpleCutSampler
from torch.utils.data import Sampler


class TakesDataSource(Sampler[Any]):
    """These releases pass torch's Sampler an argument that it ignored, and no longer takes."""

    def __init__(self, data_source: None) -> None:
        pass


class Cuts(SimpleCutSampler, TakesDataSource):
    pass


class Batches:
    """The batches of a SimpleCutSampler, each cut as its number."""

    def __init__(
        self, size: int, batch_size: int, shuffle: bool, seed: int, world_size: int, rank: int
    ) -> None:
        cuts = CutSet.from_cuts(MonoCut(str(n), 0, 1.0, 0) for n in range(size))
        self.sampler = Cuts(  # type: ignore[call-arg]
            cuts, max_cuts=batch_size, shuffle=shuffle, seed=seed, world_size=world_size, rank=rank
        )

    def __iter__(self) -> Iterator[list[int]]:
        # A cut that is drawn again for padding has a suffix.
        return ([int(cut.id.partition("_")[0]) for cut in batch] for batch in self.sampler)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def state_dict(self) -> Any:
        return self.sampler.state_dict()

    def load_state_dict(self, state: Any) -> None:
        self.sampler.load_state_dict(state)
