"""What the interventions need to give two runs of a script the same weights and samples."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ....base import patches
from .. import events


def give_up(why: str) -> None:
    """The probe then answers nothing. That says nothing of the script, or of other runs."""
    events.tell("unfit", why=why)


@contextlib.contextmanager
def guard() -> Iterator[None]:
    """For our own code in a probe. Its uses of files are not the script's."""
    try:
        with events.unwatched():
            yield
    except Exception as error:
        give_up(f"rankcheck's own code raised {patches.in_words(error)}")
