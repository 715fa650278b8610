"""The OGBench example's own logic. A point that moves as it is told stands in for the arm."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import subgoal

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/ogbench"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return importlib.import_module


def test_a_plan_for_a_drawn_puzzle_gives_the_wanted_lights(example):
    puzzle = example("puzzle")
    board = puzzle.Board(3, 4)
    task = board.draw_task(np.random.default_rng(0))
    lights, wanted = task["init_button_states"] == 1, task["goal_button_states"] == 1
    assert (lights != wanted).any()

    decision = subgoal.Planner(puzzle.SKILLS, board.scene(lights, wanted)).plan(budget=20_000, first_proof=True)
    grid = np.pad(lights.reshape(3, 4), 1)
    for step in decision.plan:
        row, column = (int(number) + 1 for number in step.removeprefix("(press b").removesuffix(")").split("-"))
        for cell in [(row, column), (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]:
            grid[cell] = not grid[cell]
    assert grid[1:-1, 1:-1].ravel().tolist() == wanted.tolist()


@pytest.mark.parametrize("is_learned", [False, True])
def test_a_press_from_across_the_board_touches_no_other_button(example, is_learned):
    puzzle, policy = example("puzzle"), subgoal.FlowPolicy.load(EXAMPLE / "models/puzzle/policy")
    board = puzzle.Board(4, 6)
    at, touched = board.tops[0] + [0, 0, 0.03], set()
    for step in range(60):
        offset = board.tops[-1] - at
        features = np.array([*offset, np.linalg.norm(offset[:2]), bool(touched), 1.0])
        action, is_done = puzzle.press(features)
        if is_learned:
            seen = subgoal.Observation("press", features)
            action, is_done = policy.draw(seen, seed=step)[0, 0], policy.done(seen) > 0.5
        if is_done:
            break
        at = at + 0.02 * np.clip(action[:3], -1, 1)
        if at[2] < puzzle.TOP - 0.01:
            touched.add(int(np.linalg.norm(board.tops - at, axis=1).argmin()))
    assert is_done
    assert touched == {23}


def table_of(example, centres):
    arm = example("arm").Arm(np.array([0.4, 0.0, 0.3]), yaw=0.0, closure=0.0, contact=0.0)
    return example("cubes").Table(arm, np.array(centres), np.zeros(len(centres)))


def plan_for(example, centres, homes):
    cubes = example("cubes")
    scene = cubes.describe(table_of(example, centres), np.array(homes))
    decision = subgoal.Planner(cubes.SKILLS, scene).plan(budget=2000)
    assert decision.plan_complete
    return [step.strip("()").split()[:2] for step in decision.plan]


def test_cubes_that_swap_places_need_one_to_be_put_aside(example):
    left, right = [0.4, -0.1, 0.02], [0.4, 0.1, 0.02]
    skills = [skill for skill, _ in plan_for(example, [left, right], [right, left])]
    assert skills[::2] == ["pick"] * 3
    assert skills[1] != "place"
    assert skills[3::2] == ["place"] * 2


def test_a_tower_is_built_from_its_base(example):
    centres = [[0.35, -0.2, 0.02], [0.35, 0.0, 0.02], [0.35, 0.2, 0.02]]
    homes = [[0.5, 0.0, 0.10], [0.5, 0.0, 0.02], [0.5, 0.0, 0.06]]
    placed = [cube for skill, cube in plan_for(example, centres, homes) if skill == "place"]
    assert placed == ["cube1", "cube2", "cube0"]


def test_a_cube_is_not_at_home_on_the_wrong_cube(example):
    centres = [[0.5, 0.0, 0.06], [0.35, 0.2, 0.02], [0.5, 0.0, 0.02]]
    homes = [[0.5, 0.0, 0.06], [0.5, 0.0, 0.02], [0.35, -0.2, 0.02]]
    assert plan_for(example, centres, homes)[0] == ["pick", "cube0"]


def test_the_fingers_turn_away_from_a_neighbour(example):
    table = table_of(example, [[0.4, 0.0, 0.02], [0.4, 0.05, 0.02]])
    turn = example("cubes").best_turn(table.arm, np.array([0, np.pi / 2]), table.centres[0], table.centres[1:])
    assert abs(turn) == pytest.approx(np.pi / 2)
