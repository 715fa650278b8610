"""The user's sampler and simulator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._decision import Call
from ._tasks import Scene, SceneLike, Skills

# From a scene, a subgoal, how many rows of control values are wanted, and a seed, to those rows.
Sampler: TypeAlias = Callable[[Scene, Call, int, int], "ArrayLike | None"]

# From a scene, a subgoal and a seed to the next scene, or to None for a failure.
Simulator: TypeAlias = Callable[[Scene, Call, int], "SceneLike | None"]

Simulation: TypeAlias = tuple[_native.Scene, str, list[str], list[float], int]


def native_skills(skills: Skills, sampler: Sampler | None, simulator: Simulator | None, noisy: bool) -> _native.Skills:
    """`skills` with the callbacks that are given."""
    for name, callback in [("sampler", sampler), ("simulator", simulator)]:
        if callback is not None and not callable(callback):
            raise TypeError(f"a `{name}` is a function, not {type(callback).__name__}")
    native = skills._native
    if sampler is not None:
        native = native.with_sampler(_sampler_hook(sampler))
    if simulator is not None:
        native = native.with_simulator(_simulator_hook(simulator), noisy)
    return native


def _sampler_hook(sampler: Sampler) -> Callable[..., list[list[float]] | None]:
    def hook(scene: _native.Scene, skill: str, arguments: list[str], k: int, seed: int) -> list[list[float]] | None:
        call = Call(skill, arguments)
        given = sampler(Scene(scene), call, k, seed)
        if given is None:
            return None
        try:
            rows = np.asarray(given, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise _native.InputError(f"the sampler, for {call}: it gave no array of numbers ({error})") from None
        if rows.ndim not in (1, 2):
            raise _native.InputError(
                f"the sampler, for {call}: its array has the shape {rows.shape}, not [k, controls]"
            )
        table: list[list[float]] = (rows[:, None] if rows.ndim == 1 else rows).tolist()
        return table

    return hook


def _simulator_hook(simulator: Simulator) -> Callable[[list[Simulation]], list[_native.Scene | None]]:
    def native(result: SceneLike | None, call: Call) -> _native.Scene | None:
        try:
            return None if result is None else Scene.of(result)._native
        except (TypeError, _native.InputError) as error:
            raise _native.InputError(f"the simulator, for {call}: {error}") from None

    def hook(batch: list[Simulation]) -> list[_native.Scene | None]:
        scenes = [Scene(row[0]) for row in batch]
        calls = [Call(*row[1:4]) for row in batch]
        seeds = [row[4] for row in batch]
        if hasattr(simulator, "batch"):
            results = list(simulator.batch(scenes, calls, seeds))
        else:
            results = list(map(simulator, scenes, calls, seeds))
        if len(results) != len(batch):
            raise _native.InputError(f"the simulator gave {len(results)} results for a batch of {len(batch)}")
        return list(map(native, results, calls))

    return hook
