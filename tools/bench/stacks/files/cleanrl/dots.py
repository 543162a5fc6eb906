"""A game that stands in for Atari's: the screen is noise, and one of the actions scores."""

from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

SCREEN = (12, 12, 3)
FRAMES = 80


class Dots(gymnasium.Env):
    ale = SimpleNamespace(lives=lambda: 1)

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, SCREEN, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(3)
        self.frame = 0

    def get_action_meanings(self) -> list[str]:
        return ["NOOP", "LEFT", "RIGHT"]

    def screen(self) -> Any:
        return self.np_random.integers(0, 256, SCREEN, dtype=np.uint8)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Any, ...]:
        super().reset(seed=seed)
        self.frame = 0
        return self.screen(), {}

    def step(self, action: int) -> tuple[Any, ...]:
        self.frame += 1
        return self.screen(), float(action == 1), self.frame >= FRAMES, False, {}


gymnasium.register("Dots-v0", Dots)
