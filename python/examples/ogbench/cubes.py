"""The cube tasks: their scene graph, what the policy sees, and a scripted mover."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networkx
import numpy as np
from arm import ARM_NUMBERS, Arm, ArmWorld, Vector, make, move, position

import subgoal

SKILLS = subgoal.Skills.read(Path(__file__).with_name("cubes.pddl"))

COUNTS = {"single": 1, "double": 2, "triple": 3, "quadruple": 4, "octuple": 8}

# In metres: a cube's side, how near its place it is at home, and how near another's it is in the way. The environment
# counts 4 cm as at home.
SIDE, AT_HOME, IN_THE_WAY = 0.04, 0.03, 0.058

# In metres: how far above the highest cube the gripper travels, and how far a finger is from its middle.
HEADROOM, FINGER = 0.075, 0.045

# The closure at which the fingers fit around a cube and take no more room than that needs.
AJAR = 0.2


@dataclass(frozen=True)
class Table:
    """The arm, and each cube's centre and yaw."""

    arm: Arm
    centres: Vector
    yaws: Vector

    @classmethod
    def of(cls, observation: Vector) -> Table:
        """A cube has nine numbers: its position, its quaternion, and two that hold only while it is upright."""
        rows = observation[ARM_NUMBERS:].reshape(-1, 9)
        return cls(Arm.of(observation), position(rows[:, :3]), np.array([yaw_of(row[3:7]) for row in rows]))

    @property
    def held(self) -> int | None:
        distances = np.linalg.norm(self.centres - self.arm.position, axis=1)
        is_gripping = self.arm.contact > 0.3 and self.arm.closure > 0.35
        return int(distances.argmin()) if is_gripping and distances.min() < 0.03 else None


def yaw_of(quaternion: Vector) -> float:
    """The direction of a cube's side, whichever face it lies on."""
    w, x, y, z = quaternion
    first = [1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)]
    second = [2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)]
    level = min(first, second, key=lambda axis: abs(axis[2]))
    return float(np.arctan2(level[1], level[0]))


def rests_on(upper: Vector, lower: Vector) -> bool:
    offset = upper - lower
    return bool(np.linalg.norm(offset[:2]) < SIDE and 0.6 * SIDE < offset[2] < 1.4 * SIDE)


def describe(table: Table, homes: Vector) -> networkx.MultiDiGraph[str]:
    names, held = [f"cube{cube}" for cube in range(len(homes))], table.held
    standing = [cube for cube in range(len(homes)) if cube != held]
    scene: networkx.MultiDiGraph[str] = networkx.MultiDiGraph(goal="(forall (?c - cube) (home ?c))")
    scene.graph["facts"] = [] if held is None else ["(busy)", f"(holding {names[held]})"]

    # A cube is at home only once those that it belongs on are.
    at_home: set[int] = set()
    for cube in sorted(standing, key=lambda cube: homes[cube, 2]):
        supports = {other for other in range(len(homes)) if rests_on(homes[cube], homes[other])}
        if np.linalg.norm(table.centres[cube] - homes[cube]) < AT_HOME and supports <= at_home:
            at_home.add(cube)

    for cube, name in enumerate(names):
        x, y = (0.0, 0.0) if cube == held else table.centres[cube, :2]
        home_x, home_y = homes[cube, :2].round(3)
        scene.add_node(name, type="cube", home=cube in at_home, x=x, y=y, **{"home-x": home_x, "home-y": home_y})
    for cube, other in itertools.permutations(range(len(homes)), 2):
        is_near_its_home = np.linalg.norm(table.centres[cube, :2] - homes[other, :2]) < IN_THE_WAY
        relations = {
            "belongs-on": rests_on(homes[cube], homes[other]),
            "on": held not in (cube, other) and rests_on(table.centres[cube], table.centres[other]),
            "occupies": cube != held and cube not in at_home and is_near_its_home,
        }
        for relation in filter(relations.get, relations):
            scene.add_edge(names[cube], names[other], relation=relation)
    return scene


def best_turn(arm: Arm, yaws: Vector, target: Vector, others: Vector) -> float:
    """The turn to the one of `yaws` that leaves the fingers most room at `target`, and of equals to the nearest."""
    turns = (yaws - arm.yaw + np.pi / 2) % np.pi - np.pi / 2
    level = others[others[:, 2] > target[2] - SIDE / 2, :2]

    def cost(turn: float) -> float:
        reach = FINGER * np.array([-np.sin(arm.yaw + turn), np.cos(arm.yaw + turn)])
        distances = np.linalg.norm([level - target[:2] - reach, level - target[:2] + reach], axis=2)
        return float(np.maximum(0, 1.25 * SIDE - distances).sum() + 0.004 * abs(turn))

    return float(min(turns, key=cost))


def look(table: Table, homes: Vector, wanted: subgoal.Subgoal) -> subgoal.Observation:
    """The way to the subgoal's target and to the height for travel, and the state of the grasp."""
    cube, arm = int(wanted.arguments[0].removeprefix("cube")), table.arm
    others = np.delete(table.centres, cube, axis=0)
    if wanted.skill == "pick":
        target = table.centres[cube]
        offset, yaws = target - arm.position, table.yaws[cube] + np.array([0, np.pi / 2])
    else:
        target = homes[cube] if wanted.skill == "place" else np.array([*wanted.control, SIDE / 2])
        offset, yaws = target - table.centres[cube], np.append(np.arange(4) * np.pi / 4, arm.yaw)
    is_held = table.held == cube
    is_through = is_held == (wanted.skill == "pick")
    turn = 0.0 if is_through else best_turn(arm, yaws, target, others)
    if is_through:
        offset = np.zeros(3)
    highest = max([SIDE / 2, *others[:, 2], SIDE / 2 if is_through else target[2]])
    rise = highest + HEADROOM - arm.position[2]
    features = [*offset, float(np.linalg.norm(offset[:2])), turn, rise, arm.closure, is_held]
    return subgoal.Observation("pick" if wanted.skill == "pick" else "put", features)


def mover(seen: subgoal.Observation) -> tuple[Vector, bool]:
    """The scripted mover's action for what the policy sees, and whether the subgoal is complete."""
    features = np.asarray(seen.features)
    offset, (aside, turn, rise, closure, is_held) = features[:3], features[3:]
    is_picking = seen.skill == "pick"
    is_through = bool(is_held) == is_picking
    # The funnel is wider further down, so that a small error there does not send the gripper up again.
    is_lined_up = aside < 0.012 + 0.15 * np.clip(rise, 0, 0.06) and abs(turn) < 0.15 + 3 * max(rise, 0)
    if is_through:
        wanted, grips = np.array([0, 0, rise]), is_picking
    elif is_lined_up:
        has_arrived = offset[2] > -0.008 and aside < 0.01
        wanted, grips = offset, has_arrived == is_picking
    elif rise > 0.025:
        wanted, grips = np.array([0, 0, rise]), not is_picking
    else:
        wanted, grips = np.array([*offset[:2], rise]), not is_picking
    fingers = 1.0 if grips else np.clip(2 * (AJAR - closure), -1, 1)
    return np.append(move(wanted), [np.clip(6 * turn, -1, 1), fingers]), is_through and rise < 0.025


def draw_layout(rng: np.random.Generator, count: int) -> Vector:
    """Cubes at random places on the table, some of them on others."""
    centres: list[Vector] = []
    while len(centres) < count:
        if centres and centres[-1][2] < 3 * SIDE and rng.random() < 0.25:
            centres.append(centres[-1] + [0, 0, SIDE])
            continue
        centre = rng.uniform([0.31, -0.25, SIDE / 2], [0.54, 0.25, SIDE / 2])
        if all(np.linalg.norm(centre[:2] - other[:2]) > 0.075 for other in centres):
            centres.append(centre)
    return rng.permutation(np.array(centres))


class CubeWorld(ArmWorld):
    def __init__(self, env: Any, count: int, case: subgoal.Case) -> None:
        super().__init__(
            env,
            case,
            lambda rng: {"init_xyzs": draw_layout(rng, count), "goal_xyzs": draw_layout(rng, count)},
            lambda observation: describe(Table.of(observation), self.homes),
            lambda observation, wanted: look(Table.of(observation), self.homes, wanted),
        )
        self.homes: Vector = Table.of(self.goal).centres

    def expert(self, wanted: subgoal.Subgoal) -> tuple[Vector, bool]:
        return mover(self.observe(wanted))


class Cubes:
    """The scenario. Its worlds share one environment, so they are played one at a time."""

    skills = SKILLS
    family = "cubes"

    def __init__(self, size: str) -> None:
        self.name, self.count = f"cube-{size}", COUNTS[size]
        self.env = make(self.name)

    def world(self, case: subgoal.Case) -> CubeWorld:
        return CubeWorld(self.env, self.count, case)
