"""KinDER's Obstruction3D as a world: clear a region, and put a block on it.

The environment only ignores a step that would collide. Here that is a protective stop, which loses the episode.
"""

from __future__ import annotations

from functools import cache
from math import pi
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from robot import JOINTS, Kinematics, Vector

import subgoal
from subgoal.gym import GymWorld

TASK, BLOCK, REGION = "Obstruction3D-o4", "target_block", "target_region"

# The control steps of an episode. The environment has no limit of its own.
STEP_LIMIT = 400

# The most that a step changes each number of the hand's pose.
STRIDE = np.array([0.04, 0.04, 0.03, 0.15])

# In metres: the hand's height over the table on its way, and over the top of what it grasps; and the gap under a
# block that is let go, which the environment allows up to 5 mm.
ALOFT, OVER_TOP, DROP = 0.17, 0.027, 0.0025

# The most error of a demonstrator's move, as a share of its size. It then shows how to make up for errors.
MOST_NOISE = 0.15


class Obstruction(GymWorld):
    """One episode. It is won when the environment terminates."""

    steps_per_second = 20

    def __init__(self, case: subgoal.Case) -> None:
        env, config, self.kinematics = environment()
        super().__init__(env, self.describe, self.look, terminates_at_goal=True, seed=case.seed)
        self.table = np.array(config.table_pose.position) + np.outer([-1, 1], config.table_half_extents)
        self.rng = np.random.default_rng(case.seed)
        self.noise = MOST_NOISE * self.rng.random() if case.purpose == "demonstration" else 0.0
        # The lowest and the highest corner of each object, where it last stood.
        self.resting: dict[str, Vector] = {}
        self.read()

    def read(self) -> None:
        state = self.env.observation_space.devectorize(self.observation)
        self.base = np.array([state.base_pose.x, state.base_pose.y, state.base_pose.rot])
        self.joints, self.held = np.array(state.joint_positions[:JOINTS]), state.grasped_object
        self.hand, self.corners = self.kinematics.pose(self.base, self.joints), {}
        for name in (it.name for it in state if it.name != "robot"):
            middle, halves = state.get_object_pose(name).position, state.get_object_half_extents(name)
            self.corners[name] = np.array(middle) + np.outer([-1, 1], halves)
        self.resting |= {name: corners for name, corners in self.corners.items() if name != self.held}

    def describe(self, _observation: object) -> dict[str, Any]:
        def node(name: str, kind: str, corners: Vector) -> dict[str, Any]:
            return {"id": name, "type": kind, "box": corners[:, :2].ravel(), "top": corners[1, 2] - self.table[1, 2]}

        region = self.resting[REGION]
        nodes, facts = [node("table", "table", self.table), node(REGION, "region", region)], [f"(wanted {BLOCK})"]
        for name in self.resting.keys() - {REGION}:
            corners = self.resting[name]
            sizes = dict(zip(("length", "breadth", "height"), corners[1] - corners[0], strict=True))
            nodes.append(node(name, "block", corners) | sizes)
            apart = np.abs(corners.mean(0) - region.mean(0)) - (np.ptp(corners, axis=0) + self.size(BLOCK)) / 2
            facts += [f"(in-way {name})"] * bool(name not in (BLOCK, self.held) and apart[:2].max() < 0)
        facts += [f"(held {self.held})", "(busy)", *["(turned)"] * int(self.hand[3] > pi / 4)] if self.held else []
        graph = {"goal": f"(on {BLOCK} {REGION})", "facts": facts + [f"(on {BLOCK} {REGION})"] * self.success}
        return {"directed": True, "graph": graph, "nodes": sorted(nodes, key=lambda it: it["id"]), "edges": []}

    def size(self, name: str) -> Vector:
        return np.array(np.ptp(self.corners[name], axis=0))

    def look(self, _observation: object, wanted: subgoal.Subgoal) -> subgoal.Observation:
        """The way to where the fingers should close or open, the hand's height, and whether it holds a block."""
        name = wanted.arguments[0]
        corners, is_picking = self.corners[name], wanted.skill.startswith("pick")
        if is_picking:
            goal = [*corners.mean(0)[:2], corners[1, 2] + OVER_TOP, pi / 2 * (wanted.skill == "pick-turned")]
            way = goal - self.hand
        else:
            under = self.table if wanted.skill == "put" else self.corners[REGION]
            place = np.array(wanted.control) if wanted.control else (under.mean(0) - self.size(name) / 2)[:2]
            way = np.array([*(place - corners[0, :2]), under[1, 2] + DROP - corners[0, 2], 0])
        features = [*way, self.hand[2] - self.table[1, 2], self.held is not None]
        return subgoal.Observation("pick" if is_picking else "put", features)

    def act(self, action: NDArray[np.float32]) -> subgoal.WorldStatus:
        move = np.clip(action[:4], -1, 1) * (1 + self.rng.normal(0, self.noise, 4))
        move[:2] += self.rng.normal(0, self.noise, 2) * np.clip((self.hand[2] - self.table[1, 2]) / ALOFT - 0.8, 0, 1)
        # A held block keeps its turn, so that its footprint stays square to the table.
        move[3] *= self.held is None
        moves, before = self.kinematics.moves(self.base, self.joints, self.hand + STRIDE * move), self.joints
        status = super().act(np.append(moves, 1 if action[4] > 0 else -1))
        self.read()
        was_refused = np.abs(moves[3:]).max() > 1e-5 and np.array_equal(before, self.joints)
        return "failed" if status == "open" and was_refused else status

    def succeeded(self) -> bool:
        return self.success

    def expert(self, wanted: subgoal.Subgoal) -> tuple[Vector, bool]:
        """It travels aloft, comes straight down, and goes straight up again."""
        seen = self.observe(wanted)
        *ahead, height, holds = np.asarray(seen.features, dtype=np.float64)
        way, is_picking = np.array(ahead), seen.skill == "pick"
        off, is_through = max(np.abs(way[:2]).max(), abs(way[3]) / 20), bool(holds) == is_picking
        has_arrived = off < 0.002 and abs(way[2]) < 0.0012
        if is_through or (off > 0.006 and height < ALOFT - 0.03):
            way = np.array([0, 0, ALOFT - height, 0])
        else:
            way[2] = np.interp(off, (0.002, 0.006), (0.6 * way[2], ALOFT - height))
        closes = is_picking if has_arrived or is_through else bool(holds)
        move = np.append(way[:2] / max(STRIDE[0], np.abs(way[:2]).max()), np.clip(way[2:] / STRIDE[2:], -1, 1))
        return np.append(move, -1 if closes else 1), is_through and height > ALOFT - 0.02

    def shapes(self) -> list[subgoal.Solid]:
        kinds = {BLOCK: "wanted", REGION: "region", "table": "furniture"}
        boxes = [
            subgoal.Solid.box(corners.mean(0), np.ptp(corners, axis=0), kind=kinds.get(name, "clutter"))
            for name, corners in sorted((self.corners | {"table": self.table}).items())
        ]
        return [*boxes, subgoal.Solid.box(self.hand[:3], (0.03, 0.03, 0.05), kind="gripper")]


@cache
def environment() -> tuple[Any, Any, Kinematics]:
    """Loading takes as long as an episode, so the worlds take turns in one environment."""
    import kinder
    from gymnasium.wrappers import TimeLimit
    from kinder.envs.kinematic3d.obstruction3d import Obstruction3DEnvConfig

    kinder.register_all_environments()
    env, config = (
        kinder.make(f"kinder/{TASK}-v0", disable_env_checker=True, realistic_bg=False),
        Obstruction3DEnvConfig(),
    )
    return TimeLimit(env, STEP_LIMIT), config, Kinematics(config)


class Clearing:
    """The scenario."""

    name = TASK
    skills = subgoal.Skills.read(Path(__file__).with_name("skills.pddl"))

    def world(self, case: subgoal.Case) -> Obstruction:
        return Obstruction(case)
