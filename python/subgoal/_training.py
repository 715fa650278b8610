"""Training the value network, the policy, the monitor, the corrector and the verifier.

Each training takes `steps` (default: by the size of the data), a `seed`, a `device` and `threads`. With `out`, it keeps
checkpoints in that folder, goes on from one that the same training left there, and saves the network there. It
releases the GIL, and Ctrl-C stops it. A setting that is None has the default of `subgoal train`.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from numpy.typing import ArrayLike

from . import _native
from ._archive import Archive
from ._hooks import floats, seen, warn_of_extras
from ._induction import train_skills
from ._networks import Contrastive, CorrectionHead, FlowPolicy, LearnedMonitor, Model, native_policy
from ._parts import Observation, Policy
from ._planning import Strategy, settings
from ._scenario import Scenario, ScenarioHooks
from ._tasks import FilePath, Scene, SceneLike, Skills, to_json

if TYPE_CHECKING:
    from ._native import _Steps

Network = TypeVar("Network", Model, FlowPolicy, LearnedMonitor, Contrastive, CorrectionHead)


class Demonstration:
    """One subgoal carried out well, from any point on."""

    def __init__(self) -> None:
        self._steps: _Steps = []

    def add(self, observation: Observation, action: ArrayLike, *, done: bool = False) -> None:
        """Adds a control step: what was seen, what was then done, and whether the subgoal was already complete.

        Record a few steps past the end, so that the done signal has examples.
        """
        warn_of_extras(observation)
        self._steps.append(((*seen(observation)[:4], "", None), floats(action).ravel().tolist(), bool(done)))

    def __len__(self) -> int:
        return len(self._steps)


def _demonstration(steps: _Steps) -> Demonstration:
    demonstration = Demonstration()
    demonstration._steps = steps
    return demonstration


def read_demonstrations(path: FilePath) -> list[Demonstration]:
    """Reads a file from `subgoal record demonstrations` or `write_demonstrations`."""
    return [_demonstration(steps) for steps in _native.read_demonstrations(path)]


def write_demonstrations(path: FilePath, demonstrations: Iterable[Demonstration]) -> None:
    """Writes a file that `subgoal train policy` reads."""
    _native.write_demonstrations(path, [it._steps for it in demonstrations])


def read_episodes(path: FilePath) -> list[dict[str, Any]]:
    """Reads an episode log, as `train_value` takes it. A last line that is cut off gets a warning."""
    lines, warning = _native.read_episodes(path)
    if warning is not None:
        warnings.warn(warning, stacklevel=2)
    return [{"version": version, **episode} for version, episode in json.loads(lines)]


def write_episodes(path: FilePath, episodes: Iterable[Mapping[str, Any]]) -> None:
    """Writes a log that `subgoal train value` reads. The episodes are as `train_value` takes them."""
    _native.write_episodes(path, [to_json(dict(episode)) for episode in episodes])


def record_demonstrations(
    scenario: Scenario, *, episodes: int, seed: int = 0, threads: int = 1, out: FilePath | None = None
) -> list[Demonstration]:
    """Lets the `expert` of the scenario's worlds play `episodes` of them, and keeps each subgoal that it achieved.

    The subgoals are drawn at random, those that the goal needs twice as often as the others. With `out`, they are
    stored in that folder as they come, and episodes that it already has are not played again. As many worlds run at
    once as there are `threads`, which pays if the simulator releases the GIL.
    """
    settings(episodes=episodes, seed=seed, threads=threads)
    hooks = ScenarioHooks(scenario)

    def play(numbers: range) -> list[Demonstration]:
        return list(
            map(_demonstration, _native.record_demonstrations(hooks, numbers.start, numbers.stop, seed, threads))
        )

    if out is None:
        return play(range(episodes))
    return Archive(out, scenario, seed, ".demonstrations", read_demonstrations, write_demonstrations).fill(
        episodes, play
    )


def _kept(network: Network, out: FilePath | None) -> Network:
    if out is not None:
        network.save(out)
    return network


def collect(
    skills: Skills,
    scenes: Iterable[SceneLike],
    *,
    episodes: int,
    seed: int = 0,
    threads: int | None = None,
    whole_scenes: bool = False,
) -> list[dict[str, Any]]:
    """Plays episodes by sampling the skills' own outcomes, as `subgoal collect` does.

    `train_skills` needs `whole_scenes`.
    """
    natives = [Scene.of(scene)._native for scene in scenes]
    played = json.loads(_native.collect(skills._native, natives, episodes, seed, threads or 0, whole_scenes))
    return [{"version": version, **episode} for version, episode in played]


def train_value(
    skills: Skills | None,
    episodes: Iterable[Mapping[str, Any]],
    *,
    model: Model | FilePath | None = None,
    risk: Literal["auto", "stated", "learned"] = "auto",
    budget: int | None = None,
    strategy: Strategy | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    out: FilePath | None = None,
) -> Model:
    """Learns the probability of the goal before a failure, from successes and failures.

    Args:
        skills: With None they are learned from the episodes first, and the model keeps them as its `skills`. Skills
            that the episodes plainly contradict are refused.
        episodes: Each is like a line of an episode log: `{"scene": ..., "steps": [{"subgoal": ..., "scene": ...}],
            "end": "goal"}`. A scene is anything that `Scene.of` takes.
        model: A model to train on from. Default: fresh weights.
        risk: Whether the skills state all the risk, or the network learns each subgoal's on top.
        budget: The expansions spent on searching from the logged states.
        strategy: How those searches go, where skills have controls. Give the one that the model is to be used with.
    """
    given = settings(
        risk=risk,
        strategy=strategy,
        budget=budget,
        steps=steps,
        seed=seed,
        device=device,
        threads=threads,
        checkpoints=out,
    )
    first = model if model is None or isinstance(model, Model) else Model.load(model)
    episodes = list(episodes)
    if skills is None:
        skills = train_skills(episodes, skills=None if first is None else first.skills, threads=threads).skills
        # Skills that have gained a name need a network of another shape.
        first = first if first is None or first.skills is None or first._native.serves(skills._native) else None
    lines = [to_json(dict(episode)) for episode in episodes]
    trained, report = _native.train_value(skills._native, lines, None if first is None else first._native, given)
    return _kept(Model(trained, json.loads(report)), out)


def train_policy(
    demonstrations: Iterable[Demonstration],
    *,
    chunk: int | None = None,
    delay: int = 0,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    out: FilePath | None = None,
) -> FlowPolicy:
    """Learns a flow-matching policy, its done signal and its monitor from successful demonstrations.

    Held-out ones say how much of a chunk to run, and give the gate its first threshold. The `report` has both.

    Args:
        chunk: The actions in a chunk.
        delay: It learns to go on from up to this many actions that are already under way.
    """
    settings(chunk=chunk)
    given = settings(
        horizon=chunk, delay=delay, steps=steps, seed=seed, device=device, threads=threads, checkpoints=out
    )
    policy, report = _native.train_policy([it._steps for it in demonstrations], given)
    return _kept(FlowPolicy(policy, json.loads(report)), out)


def train_monitor(
    demonstrations: Iterable[Demonstration],
    *,
    chunk: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    out: FilePath | None = None,
) -> LearnedMonitor:
    """Learns the gate's monitor and its first threshold, for any policy whose chunks have `chunk` actions."""
    settings(chunk=chunk)
    given = settings(horizon=chunk, steps=steps, seed=seed, device=device, threads=threads, checkpoints=out)
    monitor, report = _native.train_monitor([it._steps for it in demonstrations], given)
    return _kept(LearnedMonitor(monitor, json.loads(report)), out)


def train_verifier(
    demonstrations: Iterable[Demonstration],
    *,
    rollouts: Iterable[_native.Rollouts] = (),
    chunk: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    out: FilePath | None = None,
) -> Contrastive:
    """Learns a contrastive verifier, which reads the first `chunk` actions of a chunk.

    With `rollouts`, from `Agent.rollouts`, it also learns which of the policy's own chunks end better.
    """
    settings(chunk=chunk)
    given = settings(horizon=chunk, steps=steps, seed=seed, device=device, threads=threads, checkpoints=out)
    verifier, report = _native.train_verifier([it._steps for it in demonstrations], list(rollouts), given)
    return _kept(Contrastive(verifier, json.loads(report)), out)


def train_corrector(
    policy: Policy,
    demonstrations: Iterable[Demonstration],
    *,
    chunks: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    out: FilePath | None = None,
) -> CorrectionHead:
    """Learns an A2C2 head for any policy, which stays as it is.

    The policy is asked for up to `chunks` chunks, from what the demonstrations keep, which is no pixels.
    """
    given = settings(chunks=chunks, steps=steps, seed=seed, device=device, threads=threads, checkpoints=out)
    head, report = _native.train_corrector(native_policy(policy), [it._steps for it in demonstrations], given)
    return _kept(CorrectionHead(head, json.loads(report)), out)
