"""The baseline: `bilevel-planning`'s planner, with the same skills, samplers, model, hints and policy.

That planner lists abstract plans by A*, and refines each by sampling with backtracking. It is given all the help that
was found to pay: the exact abstract distance as its heuristic, restarts, and settings that are tuned for each task. A
sample need not bring about the abstract state that was foreseen, as what is in the way may change.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from bilevel_planning.abstract_plan_generators.heuristic_search_plan_generator import (
    HeuristicSearchAbstractPlanGenerator,
)
from bilevel_planning.bilevel_planners.sesame_planner import SesamePlanner
from bilevel_planning.structs import FunctionalGoal, PlanningProblem
from bilevel_planning.trajectory_samplers.trajectory_sampler import TrajectorySampler, TrajectorySamplingFailure
from layout import Layout
from model import draw_controls, outcome

import subgoal


@dataclass(frozen=True)
class Tuning:
    """The heuristic's weight and the noise on it, the samples for each step, and the plans before a restart."""

    weight: float
    noise: float
    samples: int
    plans: int


# The best of those tried on each cluttered task, in worlds that are no test worlds.
# The buttons take the settings of the last.
TUNED = {
    "ClutteredStorage2D-b3": Tuning(2, 40, 2, 1),
    "ClutteredStorage2D-b7": Tuning(2, 20, 2, 1),
    "ClutteredRetrieval2D-o10": Tuning(2, 0, 2, 1),
    "ClutteredRetrieval2D-o25": Tuning(2, 1, 2, 1),
    "StickButton2D-b5": Tuning(2, 1, 2, 1),
    "StickButton2D-b10": Tuning(2, 1, 2, 1),
}


class Abstract(NamedTuple):
    """An abstract state: the facts of the skills."""

    held: int | None
    unstowed: frozenset[int]
    in_way: frozenset[int]
    unpressed: frozenset[int]

    @classmethod
    def of(cls, layout: Layout) -> Abstract:
        unpressed = frozenset(range(len(layout.buttons))) - layout.pressed
        return cls(layout.held, frozenset(layout.wanted) - set(layout.stowed), frozenset(layout.in_way), unpressed)

    def steps_left(self, layout: Layout) -> int:
        if len(layout.buttons):
            return len(self.unpressed) + (self.held is None and not self.unpressed.issubset(layout.near))
        others = (self.unstowed | self.in_way) - {self.held}
        return 2 * len(others) + (self.held is not None)


class Refinement(TrajectorySampler):  # type: ignore[misc]
    """One draw of a sampler, and what the quick model makes of it."""

    def __call__(
        self, layout: Layout, _state: Abstract, action: tuple[str, int], _next: Abstract, _graph: Any, rng: Any
    ) -> tuple[list[Layout], list[subgoal.Call]]:
        if layout.is_solved:
            return [layout], []
        skill, thing = action
        name = f"button{thing}" if skill == "press" else layout.names[thing]
        for control in draw_controls(layout, skill, thing, 1, rng.integers(2**32)):
            if after := outcome(layout, skill, thing, control):
                return [layout, after], [subgoal.Call(skill, [name], control)]
        raise TrajectorySamplingFailure


def plan(tuning: Tuning, seconds: float, scene: subgoal.Scene, seed: int) -> list[subgoal.Call] | None:
    """The subgoals, or None if the time runs out."""
    layout, deadline, rng = Layout.of(scene), time.perf_counter() + seconds, np.random.default_rng(seed)

    def successors(state: Abstract) -> Iterator[tuple[tuple[str, int], Abstract]]:
        for button in state.unpressed.intersection(layout.near) if state.held is None else state.unpressed:
            yield ("press", button), state._replace(unpressed=state.unpressed - {button})
        if state.held is None:
            for thing in range(len(layout.things)):
                unstowed = state.unstowed | {thing} if thing in layout.wanted else state.unstowed
                yield ("pick", thing), state._replace(held=thing, unstowed=unstowed, in_way=state.in_way - {thing})
            return
        yield ("park", state.held), state._replace(held=None)
        if state.held in layout.wanted:
            yield ("stow", state.held), state._replace(held=None, unstowed=state.unstowed - {state.held})

    def heuristic(state: Abstract) -> float:
        return tuning.weight * state.steps_left(layout) + tuning.noise * rng.random()

    goal = FunctionalGoal(lambda it: it.is_solved, lambda it: it.steps_left(layout) == 0)
    # This planner reads only the start and the goal of a problem.
    problem = PlanningProblem(None, None, layout, None, goal)
    while (left := deadline - time.perf_counter()) > 0:
        own_seed = int(rng.integers(2**32))
        generator = HeuristicSearchAbstractPlanGenerator(lambda _state, _goal: heuristic, successors, own_seed)
        planner = SesamePlanner(
            generator, Refinement(), tuning.plans, tuning.samples, successors, Abstract.of, own_seed
        )
        found, _ = planner.run(problem, left)
        if found is not None:
            return list(found.actions)
    return None
