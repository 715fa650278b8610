"""The KinDER example's own logic, in rooms that are made up here."""

import importlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import subgoal

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/kinder"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return importlib.import_module


@dataclass
class Item:
    """An object of an object-centric state."""

    name: str
    type: SimpleNamespace
    features: dict


class State(list):
    def get(self, item, feature):
        return item.features[feature]


def room(example, blocks):
    """A robot below a shelf that is 0.32 wide and 0.6 deep. Blocks are given by their corners."""
    robot = {"x": 2.0, "y": 0.6, "theta": 0.0, "arm_joint": 0.2, "vacuum": 0.0}
    robot |= {"base_radius": 0.2, "arm_length": 0.8, "gripper_width": 0.02, "gripper_height": 0.14}
    shelf = {"x1": 2.0, "y1": 2.4, "theta1": 0.0, "width1": 0.32, "height1": 0.6}
    state = State([Item("robot", SimpleNamespace(name="robot"), robot), Item("shelf", SimpleNamespace(), shelf)])
    for number, (x, y, theta) in enumerate(blocks):
        features = {"x": x, "y": y, "theta": theta, "width": 0.28, "height": 0.04}
        state.append(Item(f"block{number}", SimpleNamespace(name="target_block"), features))
    return example("states").layout_of(state, (5.0, 3.0))


def points_in(rectangle):
    x, y, theta, width, height = rectangle
    along, across = np.meshgrid(np.linspace(-0.5, 0.5, 41) * width, np.linspace(-0.5, 0.5, 41) * height)
    return (x + 1j * y + (along + 1j * across) * np.exp(1j * theta)).ravel()


def test_separation_tells_overlap_and_never_exceeds_the_distance(example):
    separation, rng, overlaps = example("plane").separation, np.random.default_rng(0), 0
    for one, other in rng.uniform([0, 0, -3, 0.1, 0.1], [1, 1, 3, 0.6, 0.6], (40, 2, 5)):
        distance = np.abs(points_in(one)[:, None] - points_in(other)).min()
        gap = separation(tuple(one), tuple(other))
        assert gap <= distance
        assert gap > 0 or distance < 0.011
        overlaps += gap < 0
    assert 5 < overlaps < 35


def test_a_state_becomes_a_scene_that_holds_the_whole_layout(example):
    layout = room(example, [(2.02, 2.8, 0.0), (1.0, 1.0, np.pi / 2)])
    assert layout.things[1] == pytest.approx([0.98, 1.14, np.pi / 2, 0.28, 0.04])
    assert layout.stowed == [0]

    again = example("layout").Layout.of(subgoal.Scene.of(layout.scene()))
    for part in ("robot", "config", "floor", "region", "walls", "things", "wanted"):
        assert np.array(getattr(again, part)) == pytest.approx(np.array(getattr(layout, part)))


def test_a_path_goes_around_a_wall_and_there_is_none_through_a_closed_one(example):
    paths, plane, layout = example("paths"), example("plane"), room(example, [(4.0, 1.0, 0.0)])
    goal = np.array([3.2, 0.6, 0.0, 0.2])

    def query(length):
        obstacles = np.vstack([layout.walls, [2.6, length / 2, 0, 0.05, length]])
        return paths.Query(layout.robot, plane.NO_LOAD, obstacles, layout.config, goal, 0.01)

    assert len(paths.find_path(query(3.0), 400)) == 0
    path = paths.shortened(query(1.2), paths.find_path(query(1.2), 4000), 100)
    assert path[[0, -1]] == pytest.approx(np.array([layout.config, goal]))
    for start, end in zip(path, path[1:], strict=False):
        for share in np.linspace(0, 1, 200):
            config = start + share * paths.offset(start, end)
            assert plane.clearance(layout.robot, config, plane.NO_LOAD, query(1.2).obstacles) > 0


def test_only_clutter_that_must_move_is_in_the_way(example):
    layout = room(example, [(4.0, 1.0, 0.0), (1.0, 1.0, 0.0), (1.0, 2.0, 0.0)])
    fence, aside = [3.0, 1.5, 0.0, 0.05, 3.0], [0.5, 0.5, 0.0, 0.1, 0.1]
    assert replace(layout, things=np.array([layout.things[0], aside, fence]), wanted=(0,)).in_way == [2]


def test_a_block_at_the_front_of_the_shelf_is_moved_first(example):
    model, layout = example("model"), room(example, [(2.02, 2.43, 0.0), (1.0, 1.0, 0.3)])
    planner = subgoal.Planner(model.SKILLS, layout.scene(), model=EXAMPLE / "models/ClutteredStorage2D", width=8)
    decision = planner.plan(budget=2000, at_least=0.5)
    assert decision.plan_complete
    for step in decision.plan:
        layout = model.outcome(layout, step.skill, layout.names.index(*step.arguments), step.control)
    assert layout.is_solved
    assert layout.things[0, 1] > 2.5


def test_the_shipped_policy_follows_a_route_and_then_sucks(example):
    model, layout = example("model"), room(example, [(4.0, 1.0, 0.7)])
    policy = subgoal.FlowPolicy.load(EXAMPLE / "models/policy")
    control = tuple(model.draw_controls(layout, "pick", 0, 1, 0)[0])
    route = example("route").Route(layout, subgoal.Subgoal("pick", ("block0",), control=control))
    for step in range(200):
        action = np.clip(policy.draw(route.look(layout), seed=step)[0, 0], -1, 1)
        if action[4] > 0.5:
            break
        layout = replace(layout, config=layout.config + action[:4] * example("paths").STEP)
        route.advance(layout)
    assert action[4] > 0.5
    assert example("states").held_thing(layout.robot, layout.config, layout.things) == 0


def test_planners_are_compared_on_episodes_won_within_equal_time(example, tmp_path):
    def run(*episodes):
        lines = [{"episode": n, "success": won, "search_seconds": time} for n, (won, time) in enumerate(episodes)]
        (tmp_path / "run").write_text("\n".join(map(json.dumps, [*lines, {"episodes": len(lines)}])))
        return example("compare").read_episodes(tmp_path / "run")

    table = example("compare").table
    rows = table(run((True, 0.1), (True, 0.5)), run((False, 0.01), (True, 2.0)))
    assert [row.split(", ")[-1].split()[0] for row in rows] == ["+0.0", "+50.0", "+100.0", "+50.0"]
    with pytest.raises(ValueError, match="the same episodes"):
        table(run((True, 0.1)), run((True, 0.1), (True, 0.1)))


def noisy(layout, rng):
    """A reading, which knows nothing of what is held."""
    parts = {name: rng.normal(getattr(layout, name), 0.01) for name in ("config", "things", "region", "walls")}
    return replace(layout, **parts, robot=type(layout.robot)(*rng.normal(layout.robot, 0.01)), held=None)


@pytest.mark.parametrize(("short_by", "held"), [(0.0, 0), (0.019, None)])
def test_the_filter_follows_refused_steps_and_tells_whether_a_grasp_took(example, short_by, held):
    plane, rng, truth = example("plane"), np.random.default_rng(0), room(example, [(3.0, 1.0, np.pi / 2)])
    grasp = example("draws").grasping(truth.robot, truth.things[0], -np.pi / 2, 0.0, 0.3) - [short_by, 0, 0, 0]
    belief = example("belief").Belief(noisy(truth, rng), 0.01)
    approach = [((grasp - truth.config) / 40, 0, False)] * 40
    refused = [(np.array([0.008, 0, 0, 0]), 1, False)] * 3
    pauses, retreat = [(np.zeros(4), 0, False)] * 30, [(np.array([-0.03, 0.01, 0.05, 0]), 0, True)] * 15
    for move, is_refused, sucks in [*approach, *refused, *pauses, (np.zeros(4), 0, True), *retreat]:
        config = truth.config if is_refused else truth.config + move
        things = truth.things if truth.held is None else np.array([plane.carried(config, truth.load)])
        truth = replace(truth, config=config, things=things, held=held if sucks else None)
        layout = belief.update(move, noisy(truth, rng), sucks)
    assert layout.held == held
    assert layout.config == pytest.approx(truth.config, abs=0.004)
    assert layout.things == pytest.approx(truth.things, abs=0.005)


def test_motions_keep_more_room_where_the_layout_is_in_doubt(example):
    layout = replace(room(example, [(4.0, 1.0, 0.7)]), deviation=0.003)
    again = example("layout").Layout.of(subgoal.Scene.of(layout.scene()))
    sure, unsure = (example("model").draw_controls(it, "pick", 0, 50, 0) for it in (replace(again, deviation=0), again))
    assert sure[:, -1].min() < 0.005 and unsure[:, -1].min() > 0.01


def test_a_far_button_is_pressed_with_the_stick_and_the_base_stays_off_the_table(example):
    robot = {"x": 2.0, "y": 0.5, "theta": 0.0, "arm_joint": 0.1, "vacuum": 0.0}
    robot |= {"base_radius": 0.1, "arm_length": 0.2, "gripper_width": 0.01, "gripper_height": 0.07}
    items = {"robot": robot, "stick": {"x": 1.0, "y": 0.8, "theta": 0.0, "width": 0.05, "height": 1.25}}
    for number, (x, y, green) in enumerate([(3.0, 2.4, 0.0), (0.3, 0.3, 0.0), (2.0, 2.0, 0.9)]):
        items[f"button{number}"] = {"x": x, "y": y, "radius": 0.05, "color_g": green}
    state = State(Item(name, SimpleNamespace(name=""), features) for name, features in items.items())
    model, layout = example("model"), example("states").layout_of(state, (3.5, 2.5))
    plan = subgoal.Planner(model.BUTTON_SKILLS, layout.scene(), strategy="greedy").plan(budget=500, at_least=0.5).plan
    for step in plan:
        layout = model.outcome(layout, step.skill, layout.index(*step.arguments), step.control)
        assert layout.config[1] < 1.15
        if "button0" in step.arguments:
            assert example("plane").distance_to(3.0, 2.4, tuple(layout.things[0])) < 0.05
    assert layout.is_solved and len(plan) == 3
