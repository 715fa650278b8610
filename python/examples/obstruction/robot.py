"""From moves of the hand to KinDER's actions, by a copy of the robot that stands in an empty room."""

from __future__ import annotations

from math import atan2, cos, pi, sin
from typing import Any, TypeAlias

import numpy as np
import pybullet
from numpy.typing import NDArray
from pybullet_helpers.geometry import SE2Pose
from pybullet_helpers.robots import create_pybullet_mobile_robot

Vector: TypeAlias = NDArray[np.float64]

JOINTS = 7

# In metres: the base keeps so far behind the hand, and moves at most so far in a step.
BEHIND, DRIVE = 0.55, 0.04


class Kinematics:
    """A hand's pose is `[x, y, z, turn]`. It points down, and with no turn its fingers open along y."""

    def __init__(self, config: Any) -> None:
        self.client, self.home = pybullet.connect(pybullet.DIRECT), config.robot_base_home_pose
        self.robot = create_pybullet_mobile_robot(config.robot_name, self.client, base_z=config.robot_base_z)

    def pose(self, base: Vector, joints: Vector) -> Vector:
        self.robot.set_base(SE2Pose(*base))
        self.robot.arm.set_joints([*joints, *[0.0] * 6])
        pose = self.robot.arm.get_end_effector_pose()
        turn = 2 * atan2(pose.orientation[1], pose.orientation[0]) - pi / 2
        return np.append(pose.position, (turn + pi) % (2 * pi) - pi)

    def moves(self, base: Vector, joints: Vector, wanted: Vector) -> Vector:
        """The changes of the base and the joints that bring the hand to `wanted`. The base never nears the table."""
        drive = np.clip(np.array([min(self.home.x, wanted[0] - BEHIND), wanted[1] / 2, 0]) - base, -DRIVE, DRIVE)
        self.pose(base + drive, joints)
        arm, half = self.robot.arm, pi / 4 + wanted[3] / 2
        solved = pybullet.calculateInverseKinematics(
            arm.robot_id,
            arm.end_effector_id,
            wanted[:3],
            (cos(half), sin(half), 0, 0),
            maxNumIterations=50,
            residualThreshold=1e-5,
            physicsClientId=self.client,
        )
        return np.concatenate([drive, solved[:JOINTS] - joints])
