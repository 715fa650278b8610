"""The parts that a user can bring."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

S = TypeVar("S", bound=Hashable)
G = TypeVar("G", bound=Hashable)

Status: TypeAlias = Literal["open", "goal", "failed", "dead-end"]
WorldStatus: TypeAlias = Status | Literal["cutoff"]
Floats: TypeAlias = NDArray[np.float32]


class Domain(Protocol[S, G]):
    """The rules of a task. States and subgoals are any hashable objects; equal states share one node.

    With a method `cost(state, subgoal)`, the search takes the cheapest of equally safe policies.
    """

    def status(self, state: S, /) -> Status:
        """Whether `state` ends an episode."""

    def subgoals(self, state: S, /) -> Iterable[G]:
        """Every applicable subgoal. It is not called, and may be left out, if the search has a proposer."""

    def outcomes(self, state: S, subgoal: G, /) -> Iterable[tuple[S, float]]:
        """Each state that may follow, with its probability. These sum to 1."""


class SampledDomain(Protocol[S, G]):
    """A `Domain` that can only simulate. Its answers are estimates, and never proofs."""

    def status(self, state: S, /) -> Status:
        """Whether `state` ends an episode."""

    def subgoals(self, state: S, /) -> Iterable[G]:
        """Every applicable subgoal, unless the search has a proposer."""

    def sample(self, state: S, subgoal: G, seed: int, /) -> S:
        """One state that follows, with all randomness drawn from `seed`."""


@dataclass(frozen=True)
class Evaluation:
    """An evaluator's answer for a batch of n states.

    A table has a row for each state and a column for each of its subgoals, in their order. It may be wider than a
    state needs.

    Attributes:
        values: [n], the probability of the goal before a failure.
        steps: [n], the steps to go.
        spread: [n], how unsure each value is.
        priors: A table of weights for exploration.
        subgoal_values: A table of the values after each subgoal.
        subgoal_steps: A table of the steps to go after each, counting that one.
        risks: A table of the probabilities that each fails, beyond what the domain states. With a last axis of two,
            the second is the probability that it changes nothing. The search takes these as given, where it takes
            the values as guesses.
        calibrated: False if the values are only scores.
    """

    values: ArrayLike
    _: KW_ONLY
    steps: ArrayLike | None = None
    spread: ArrayLike | None = None
    priors: ArrayLike | None = None
    subgoal_values: ArrayLike | None = None
    subgoal_steps: ArrayLike | None = None
    risks: ArrayLike | None = None
    calibrated: bool = True


# From a batch of states, and each one's subgoals, to their values.
Evaluator: TypeAlias = Callable[[Any, Any], "Evaluation | ArrayLike"]

# From the same to a table as `Evaluation.risks`, or a list for each state.
RiskFunction: TypeAlias = Callable[[Any, Any], ArrayLike]

# From a state, how many subgoals are wanted, those that it already has, and a seed, to subgoals.
Proposer: TypeAlias = Callable[[Any, int, list[Any], int], Iterable[Any]]


@dataclass(frozen=True)
class Subgoal:
    """A skill with its arguments, and the relations that it should bring about. As text it is `(pick can)`.

    `control` has its control values, which its text ends with, and `numbers` the values that it should bring about.
    """

    skill: str
    arguments: tuple[str, ...] = ()
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    control: tuple[float, ...] = ()
    numbers: Mapping[str, float] = field(default_factory=dict, hash=False)

    @property
    def words(self) -> str:
        """It without its brackets: `pick can`."""
        return " ".join([self.skill, *self.arguments, *map(str, self.control)])

    def __str__(self) -> str:
        return f"({self.words})"


@dataclass(frozen=True, eq=False)
class Images:
    """One frame, from `Encoder.encode`.

    Attributes:
        pixels: Each camera's image. Demonstrations keep only what the encoder made of them, so theirs have none.
    """

    pixels: Mapping[str, NDArray[np.uint8]]
    _embedding: tuple[int, bytes] = field(repr=False)

    @property
    def features(self) -> Floats:
        """What the encoder made of them."""
        return np.frombuffer(self._embedding[1], "<f4")


@dataclass(frozen=True)
class Observation:
    """What a policy sees while it works on one subgoal.

    Attributes:
        skill: The subgoal's skill.
        features: The robot's state and the subgoal's target. There are equally many for every skill.
        origin: The action that a flow policy measures its own from, such as the target's position. With none, training
            looks for one among the features.
        images: What its cameras show, from `Encoder.encode`. The networks read that beside the features.
        prompt: The subgoal in words. If it is empty, the agent fills it in.
        extras: Anything else for a policy of your own. Demonstrations do not keep them.
    """

    skill: str
    features: ArrayLike = ()
    _: KW_ONLY
    origin: ArrayLike = ()
    images: Images | None = None
    prompt: str = ""
    extras: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Solid:
    """A convex part of a world, for a replay to draw. The third axis is up.

    Attributes:
        corners: [n, 3], in its own frame, in metres. They are read once, at the start.
        pose: Its position, then its rotation as a quaternion with the real part last.
        name: A label.
        kind: What gives it its colour. `gripper` is dark, and `furniture` is pale.
    """

    corners: ArrayLike
    pose: ArrayLike
    _: KW_ONLY
    name: str | None = None
    kind: str = "object"

    @classmethod
    def box(cls, centre: ArrayLike, size: ArrayLike, *, name: str | None = None, kind: str = "object") -> Solid:
        """A box that is not turned."""
        corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) * np.asarray(size)
        return cls(corners, np.concatenate([np.asarray(centre), [0, 0, 0, 1]]), name=name, kind=kind)


@dataclass(frozen=True)
class Cause:
    """Why an episode was lost, or what disturbed it: `Cause("mug3 fell off the tray", ["mug3"])`.

    Evaluations and studies count causes without their objects, so name those.
    """

    words: str
    objects: Sequence[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.objects, str):
            raise TypeError(f"`objects` is a list of names; write [{self.objects!r}]")


class World(Protocol):
    """A simulator or a robot.

    Some uses need one more method:

    - a skill that observes: `sensed(subgoal)` returns what its sensor said in the try that has just ended, or None;
    - a delay: `wait()` lets one step pass, and returns what `act` does;
    - simulating chunks: `fork()` returns a copy that knows nothing of coming disturbances;
    - recording demonstrations: `expert(subgoal)` returns an expert's next action, and whether the subgoal is already
      complete;
    - a benchmark's own flag: `succeeded()` says whether the episode was won, and counts in evaluations and studies;
    - saying why: `cause()` returns a `Cause` or a text for an episode that has failed or been cut off, or None;
      `disturbances()` is asked after every step, and returns a list of those for what has happened since;
    - a replay that draws the world: `shapes()` returns `Solid`s, in the same order at every step. Its clock follows the
      attribute `steps_per_second`, by default 30.
    """

    def scene(self) -> Any:
        """The scene graph now, or the state of your own domain."""

    def observe(self, subgoal: Any, /) -> Observation:
        """What the policy needs to work on a `Subgoal`, or on one of your own domain's."""

    def act(self, action: Floats, /) -> WorldStatus | None:
        """Applies one action. It returns `goal` or `failed` if the world itself knows that the episode is over.

        It returns `cutoff` at a limit from outside the task, such as one on time. That says nothing of any risk.
        """


# From the observation now, the one that a chunk was drawn for, the chunk and the step that is due, to the action.
Corrector: TypeAlias = Callable[[Observation, Observation, Floats, int], ArrayLike]


class Flow(Protocol):
    """The velocity field of a flow-matching policy, for `switching="paint"`.

    A point is a chunk in the flow's own units: standard normal noise at the time 0, and actions at 1. If those units
    are not the world's, it has `encode(observation, actions)` and `decode(observation, actions)` too.

    Attributes:
        shape: The actions in a chunk, and the numbers of the flow for each.
        steps: The Euler steps from noise to a chunk.
    """

    shape: tuple[int, int]
    steps: int

    def velocities(self, observation: Observation, points: Floats, time: float, /) -> ArrayLike:
        """The velocity at each of `points`. Both are [points, steps, action]."""


class Policy(Protocol):
    """System 1.

    With a method `done(observation)`, which gives the probability that the subgoal is done, that ends a try. Without
    it, a try ends once the scene is the predicted one. With `draw_after(observation, prefix, count, seed)` it can
    bridge a delay. With an attribute `flow`, a `Flow`, PAINT does that for it.
    """

    def draw(self, observation: Observation, count: int, seed: int, /) -> ArrayLike:
        """Up to `count` chunks as [chunks, steps, action], or one as [steps, action]."""
