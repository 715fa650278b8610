"""The Lights Out puzzles: their scene graph, what the policy sees, and a scripted presser."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import networkx
import numpy as np
from arm import ARM_NUMBERS, CENTRE, Arm, ArmWorld, Vector, make, move
from numpy.typing import NDArray

import subgoal

SKILLS = subgoal.Skills.read(Path(__file__).with_name("puzzle.pddl"))

# In metres: between two buttons, and the height of their tops.
SPACING, TOP = 0.1, 0.125

# In metres above a button's top: where the presser travels, and where it is clear of the buttons.
HOVER, CLEAR = 0.04, 0.015

# In a disturbed world, the share of presses that land on a button next to the one that is meant.
SLIPS = 0.1


class Board:
    """The buttons, row by row."""

    def __init__(self, rows: int, columns: int) -> None:
        self.cells = np.array(list(itertools.product(range(rows), range(columns))))
        self.names = [f"b{row}-{column}" for row, column in self.cells]
        self.wired = np.abs(self.cells[:, None] - self.cells[None]).sum(axis=2) <= 1
        across = SPACING * (self.cells - self.cells.mean(axis=0))
        self.tops = CENTRE + np.column_stack([across, np.full(len(self.cells), TOP)])

    def lights(self, observation: Vector) -> NDArray[np.bool_]:
        """A button has four numbers: whether it is off, whether it is lit, its travel and its speed."""
        return observation[ARM_NUMBERS + 1 :: 4] > 0.5

    def scene(self, lights: NDArray[np.bool_], wanted: NDArray[np.bool_]) -> networkx.DiGraph[str]:
        pairs = zip(self.names, wanted, strict=True)
        parts = [f"(lit {name})" if is_lit else f"(not (lit {name}))" for name, is_lit in pairs]
        scene: networkx.DiGraph[str] = networkx.DiGraph(goal=f"(and {' '.join(parts)})")
        scene.graph |= {"metric": "minimize (total-cost)", "numbers": {"(total-cost)": 0}}
        for name, is_lit in zip(self.names, lights, strict=True):
            scene.add_node(name, type="button", lit=bool(is_lit))
        for one, other in np.argwhere(self.wired):
            scene.add_edge(self.names[one], self.names[other], relation="wired")
        return scene

    def draw_task(self, rng: np.random.Generator) -> dict[str, Any]:
        """Random lights, and those that random presses make of them."""
        start, presses = rng.integers(2, size=(2, len(self.names)))
        return {"init_button_states": start, "goal_button_states": (start + self.wired @ presses) % 2}


def press(features: Vector) -> tuple[Vector, bool]:
    """The scripted presser's action for what the policy sees, and whether the press is complete."""
    offset, has_switched = features[:3], features[4] > 0.5
    height, aside = -offset[2], features[3]
    if has_switched:
        wanted = np.array([0, 0, HOVER - height])
    elif aside < 0.02:
        wanted = offset + [0, 0, -0.045]
    elif height < CLEAR:
        wanted = np.array([0, 0, HOVER - height])
    else:
        wanted = offset + [0, 0, HOVER]
    return np.append(move(wanted), [0, 1]), has_switched and height > CLEAR


class PuzzleWorld(ArmWorld):
    def __init__(self, env: Any, board: Board, case: subgoal.Case) -> None:
        super().__init__(env, case, board.draw_task, self.describe, self.look)
        self.board, self.disturb = board, case.disturb
        # The press under way: the button that is meant, the lights before it, and the button that the arm goes for.
        self.aim: tuple[int, bytes, int] | None = None
        self.slips = 0

    def describe(self, observation: Vector) -> networkx.DiGraph[str]:
        return self.board.scene(self.board.lights(observation), self.board.lights(self.goal))

    def aimed_at(self, meant: int, lights: NDArray[np.bool_]) -> int:
        """Where the arm takes a button to be. In a disturbed world that is sometimes its neighbour's place."""
        if self.aim is None or self.aim[:2] != (meant, lights.tobytes()):
            button = meant
            if self.disturb and self.rng.random() < SLIPS:
                button = self.rng.choice([it for it in np.flatnonzero(self.board.wired[meant]) if it != meant])
                self.slips += 1
            self.aim = (meant, lights.tobytes(), button)
        return self.aim[2]

    def look(self, observation: Vector, wanted: subgoal.Subgoal) -> subgoal.Observation:
        name, lights, arm = wanted.arguments[0], self.board.lights(observation), Arm.of(observation)
        meant = self.board.names.index(name)
        has_switched = lights[meant] == (f"(lit {name})" in wanted.add)
        button = meant if has_switched else self.aimed_at(meant, lights)
        offset = self.board.tops[button] - arm.position
        return subgoal.Observation("press", [*offset, float(np.linalg.norm(offset[:2])), has_switched, arm.closure])

    def expert(self, wanted: subgoal.Subgoal) -> tuple[Vector, bool]:
        return press(np.asarray(self.observe(wanted).features))


class Puzzle:
    """The scenario. Its worlds share one environment, so they are played one at a time."""

    skills = SKILLS
    family = "puzzle"

    def __init__(self, rows: int, columns: int) -> None:
        self.name, self.board = f"puzzle-{rows}x{columns}", Board(rows, columns)
        self.env = make(self.name)

    def world(self, case: subgoal.Case) -> PuzzleWorld:
        return PuzzleWorld(self.env, self.board, case)
