"""Training the value network, the policy with its monitor, and the verifier.

Each training takes `steps` (default: by the size of the data), a `seed`, a `device` and `threads`. With `out`, it keeps
checkpoints in that folder, goes on from one that the same training left there, and saves the network there. It
releases the GIL, and Ctrl-C stops it.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from numpy.typing import ArrayLike

from . import _native
from ._hooks import floats, seen
from ._networks import Contrastive, FlowPolicy, Model
from ._parts import Observation
from ._planning import settings
from ._tasks import FilePath, Scene, SceneLike, Skills, to_json

if TYPE_CHECKING:
    from ._native import _Steps

Network = TypeVar("Network", Model, FlowPolicy, Contrastive)


class Demonstration:
    """One subgoal carried out well, from any point on."""

    def __init__(self) -> None:
        self._steps: _Steps = []

    def add(self, observation: Observation, action: ArrayLike, *, done: bool = False) -> None:
        """Adds a control step: what was seen, what was then done, and whether the subgoal was already complete.

        Record a few steps past the end, so that the done signal has examples.
        """
        self._steps.append(((*seen(observation)[:3], "", None), floats(action).ravel().tolist(), bool(done)))

    def __len__(self) -> int:
        return len(self._steps)


def read_demonstrations(path: FilePath) -> list[Demonstration]:
    """Reads a file from `subgoal record demonstrations`."""
    demonstrations = []
    for steps in _native.read_demonstrations(path):
        demonstrations.append(Demonstration())
        demonstrations[-1]._steps = steps
    return demonstrations


def _kept(network: Network, out: FilePath | None) -> Network:
    if out is not None:
        network.save(out)
    return network


def collect(
    skills: Skills, scenes: Iterable[SceneLike], *, episodes: int, seed: int = 0, threads: int | None = None
) -> list[dict[str, Any]]:
    """Plays episodes by sampling the skills' own outcomes, as `subgoal collect` does."""
    natives = [Scene.of(scene)._native for scene in scenes]
    played = json.loads(_native.collect(skills._native, natives, episodes, seed, threads or 0))
    return [{"version": 1} | episode for episode in played]


def train_value(
    skills: Skills,
    episodes: Iterable[Mapping[str, Any]],
    *,
    risk: Literal["auto", "stated", "learned"] = "auto",
    budget: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    out: FilePath | None = None,
) -> Model:
    """Learns the probability of the goal before a failure, from successes and failures.

    Args:
        episodes: Each is like a line of an episode log: `{"scene": ..., "steps": [{"subgoal": ..., "scene": ...}],
            "end": "goal"}`. A scene is anything that `Scene.of` takes.
        risk: Whether the skills state all the risk, or the network learns each subgoal's on top.
        budget: The expansions spent on proving the logged states' values.
    """
    given = settings(risk=risk, budget=budget, steps=steps, seed=seed, device=device, threads=threads, checkpoints=out)
    model, report = _native.train_value(skills._native, [to_json(dict(episode)) for episode in episodes], given)
    return _kept(Model(model, json.loads(report)), out)


def train_policy(
    demonstrations: Iterable[Demonstration],
    *,
    chunk: int = 64,
    delay: int = 0,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    out: FilePath | None = None,
) -> FlowPolicy:
    """Learns a flow-matching policy, its done signal and its monitor from successful demonstrations.

    Args:
        chunk: The actions in a chunk.
        delay: It learns to go on from up to this many actions that are already under way.
    """
    given = settings(
        horizon=chunk, delay=delay, steps=steps, seed=seed, device=device, threads=threads, checkpoints=out
    )
    policy, report = _native.train_policy([it._steps for it in demonstrations], given)
    return _kept(FlowPolicy(policy, json.loads(report)), out)


def train_verifier(
    demonstrations: Iterable[Demonstration],
    *,
    chunk: int = 32,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    out: FilePath | None = None,
) -> Contrastive:
    """Learns a contrastive verifier, which reads the first `chunk` actions of a chunk."""
    given = settings(horizon=chunk, steps=steps, seed=seed, device=device, threads=threads, checkpoints=out)
    verifier, report = _native.train_verifier([it._steps for it in demonstrations], given)
    return _kept(Contrastive(verifier, json.loads(report)), out)
