"""A Gymnasium environment as a world."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._native import InputError
from ._parts import Floats, Observation, WorldStatus

__all__ = ["GymWorld"]

SUCCESS_KEYS = ("success", "is_success")


class GymWorld:
    """One episode of a Gymnasium environment, which is reset here. It is a `World`.

    The episode is won when the environment's own flag says so, lost when it terminates without that, and cut off when
    it is truncated. An agent also stops once the scene meets its goal, so `success` is the figure to report.

    Args:
        describe: From the environment's observation to a scene graph, or to a state of your own domain.
        observe: From that observation and a subgoal to what the policy sees.
        success_key: The entry of `info` that tells of success. Default: `success` or `is_success`.
        terminates_at_goal: For an environment with no such entry, which terminates only when its goal is reached.
        idle: The action that holds the robot still, for acting under a delay.
        seed, options: For `env.reset`.

    Attributes:
        observation, info: The environment's latest.
    """

    def __init__(
        self,
        env: Any,
        describe: Callable[[Any], Any],
        observe: Callable[[Any, Any], Observation],
        *,
        success_key: str | None = None,
        terminates_at_goal: bool = False,
        idle: Any = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        space = getattr(env, "action_space", None)
        if not (hasattr(space, "low") and hasattr(space, "high")):
            found = "none" if space is None else f"a {type(space).__name__}"
            raise InputError(
                f"GymWorld needs a Gymnasium environment whose action space is a Box, but this has {found}"
            )
        self.env, self._describe, self._observe = env, describe, observe
        self._keys, self._idle = SUCCESS_KEYS if success_key is None else (success_key,), idle
        self._terminates_at_goal = terminates_at_goal
        self.observation, self.info = env.reset(seed=seed, options=options)
        # None if steps were taken and none has had the key.
        self._success: bool | None = False
        self._has_seen_key = False

    @property
    def success(self) -> bool:
        """Whether the environment has reported success. It is an error if its steps have never said either way."""
        if self._success is None:
            raise KeyError(f"the environment's info has no {' or '.join(map(repr, self._keys))}, but {list(self.info)}")
        return self._success

    @success.setter
    def success(self, success: bool) -> None:
        self._success = success

    def scene(self) -> Any:
        """The scene now."""
        return self._describe(self.observation)

    def observe(self, subgoal: Any) -> Observation:
        """What the policy needs to work on `subgoal`."""
        return self._observe(self.observation, subgoal)

    def act(self, action: Floats) -> WorldStatus:
        """Takes one step, with the action clipped to the environment's bounds."""
        space = self.env.action_space
        action = np.clip(np.reshape(action, space.shape), space.low, space.high).astype(space.dtype)
        self.observation, _, terminated, truncated, self.info = self.env.step(action)
        flags = [self.info[key] for key in self._keys if key in self.info]
        if self._terminates_at_goal:
            flags.append(terminated)
        self._has_seen_key = self._has_seen_key or bool(flags)
        self._success = (bool(self._success) or any(flags)) if self._has_seen_key else None
        if terminated or truncated:
            return "goal" if self.success else "failed" if terminated else "cutoff"
        return "goal" if self._success else "open"

    def wait(self) -> WorldStatus:
        """Takes one step with the `idle` action."""
        if self._idle is None:
            raise TypeError("give GymWorld an `idle` action to act under a delay")
        return self.act(self._idle)
