"""A Gymnasium environment as a world."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._parts import Floats, Observation, Status

__all__ = ["GymWorld"]


class GymWorld:
    """One episode of a Gymnasium environment, which is reset here. It is a `World`.

    The episode is won when the environment's own flag says so, and lost when it ends without that. An agent also stops
    once the scene meets its goal, so `success` is the figure to report.

    Args:
        describe: From the environment's observation to a scene graph, or to a state of your own domain.
        observe: From that observation and a subgoal to what the policy sees.
        success_key: The entry of `info` that tells of success.
        idle: The action that holds the robot still, for acting under a delay.
        seed, options: For `env.reset`.

    Attributes:
        observation, info: The environment's latest.
        success: Whether it has reported success.
    """

    def __init__(
        self,
        env: Any,
        describe: Callable[[Any], Any],
        observe: Callable[[Any, Any], Observation],
        *,
        success_key: str = "success",
        idle: Any = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.env, self._describe, self._observe = env, describe, observe
        self._success_key, self._idle = success_key, idle
        self.observation, self.info = env.reset(seed=seed, options=options)
        self.success = False

    def scene(self) -> Any:
        """The scene now."""
        return self._describe(self.observation)

    def observe(self, subgoal: Any) -> Observation:
        """What the policy needs to work on `subgoal`."""
        return self._observe(self.observation, subgoal)

    def act(self, action: Floats) -> Status:
        """Takes one step, with the action clipped to the environment's bounds."""
        space = self.env.action_space
        action = np.clip(np.reshape(action, space.shape), space.low, space.high).astype(space.dtype)
        self.observation, _, terminated, truncated, self.info = self.env.step(action)
        if (terminated or truncated) and self._success_key not in self.info:
            raise KeyError(f"the environment's info has no {self._success_key!r}, but {list(self.info)}")
        self.success = self.success or bool(self.info.get(self._success_key))
        return "goal" if self.success else "failed" if terminated or truncated else "open"

    def wait(self) -> Status:
        """Takes one step with the `idle` action."""
        if self._idle is None:
            raise TypeError("give GymWorld an `idle` action to act under a delay")
        return self.act(self._idle)
