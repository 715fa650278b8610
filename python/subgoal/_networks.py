"""Trained networks."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from . import _native
from ._hooks import PolicyHooks, floats, seen
from ._parts import Floats, Observation, Policy
from ._tasks import FilePath, Scene, SceneLike, Skills


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The risk of one subgoal.

    Attributes:
        risk: The probability that the episode is lost by it, if it is repeated until something changes.
        interval: A 90% range for that.
        survival: What the model has learned of one try: that it is `achieved`, leaves all `unchanged`, or has `failed`.
    """

    risk: float
    interval: list[float]
    survival: dict[str, float]


@dataclass(frozen=True, eq=False)
class Model:
    """A value network. Fresh from training, its `report` says how it does on held-out data."""

    _native: _native.Model
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: FilePath, *, device: str = "cpu") -> Model:
        """Reads the model in `folder`."""
        return cls(_native.Model(folder, device))

    def save(self, folder: FilePath) -> None:
        """Writes the model into `folder`, as the command line reads it."""
        self._native.save(folder)

    @property
    def skills(self) -> Skills | None:
        """The skills that it was trained on, if those were learned."""
        return None if (own := self._native.skills()) is None else Skills(own)

    def risk(self, skills: Skills, scene: SceneLike, subgoal: object) -> Estimate:
        """The risk of `subgoal`, such as `(pick can)`, which must be applicable in `scene`."""
        return Estimate(**json.loads(self._native.risk(skills._native, Scene.of(scene)._native, str(subgoal))))


@dataclass(frozen=True, eq=False)
class FlowPolicy:
    """A flow-matching policy with its done signal, its monitor, and any thresholds that were calibrated for it.

    Fresh from training, it has a `report`.
    """

    _native: _native.FlowPolicy
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: FilePath, *, device: str = "cpu") -> FlowPolicy:
        """Reads the policy in `folder`."""
        return cls(_native.FlowPolicy(folder, device))

    def save(self, folder: FilePath) -> None:
        """Writes the policy into `folder`, as the command line reads it."""
        self._native.save(folder)

    def draw(self, observation: Observation, count: int = 1, seed: int = 0) -> Floats:
        """Chunks as [count, steps, action]."""
        return self.draw_after(observation, [], count, seed)

    def draw_after(self, observation: Observation, prefix: ArrayLike, count: int = 1, seed: int = 0) -> Floats:
        """Chunks that start with the actions of `prefix`. The policy must have been trained for such a delay."""
        return floats(self._native.draw(seen(observation), floats(prefix).tolist(), count, seed))

    def done(self, observation: Observation) -> float:
        """The probability that the subgoal is done."""
        return self._native.done(seen(observation))


def native_policy(policy: Policy) -> _native.FlowPolicy | PolicyHooks:
    """Any policy, as the native module takes it."""
    return policy._native if isinstance(policy, FlowPolicy) else PolicyHooks(policy)


@dataclass(frozen=True, eq=False)
class LearnedMonitor:
    """The gate's monitor with its first threshold, for any policy. Fresh from training, it has a `report`."""

    _native: _native.LearnedMonitor
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: FilePath, *, device: str = "cpu") -> LearnedMonitor:
        """Reads the monitor in `folder`."""
        return cls(_native.LearnedMonitor(folder, device))

    def save(self, folder: FilePath) -> None:
        """Writes the monitor into `folder`."""
        self._native.save(folder)


@dataclass(frozen=True, eq=False)
class Contrastive:
    """A contrastive verifier of chunks. Fresh from training, it has a `report`."""

    _native: _native.Contrastive
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: FilePath, *, device: str = "cpu") -> Contrastive:
        """Reads the verifier in `folder`."""
        return cls(_native.Contrastive(folder, device))

    def save(self, folder: FilePath) -> None:
        """Writes the verifier into `folder`, as the command line reads it."""
        self._native.save(folder)

    def scores(self, observation: Observation, chunks: ArrayLike, *, history: ArrayLike = ()) -> Floats:
        """For each chunk, from -1 to 1, how well it suits `observation` after the actions of `history`."""
        return floats(self._native.scores(seen(observation), floats(history).tolist(), floats(chunks).tolist()))


@dataclass(frozen=True, eq=False)
class CorrectionHead:
    """An A2C2 head, which corrects one policy's chunks at every step. Fresh from training, it has a `report`."""

    _native: _native.CorrectionHead
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: FilePath, *, device: str = "cpu") -> CorrectionHead:
        """Reads the head in `folder`."""
        return cls(_native.CorrectionHead(folder, device))

    def save(self, folder: FilePath) -> None:
        """Writes the head into `folder`, as the command line reads it."""
        self._native.save(folder)
