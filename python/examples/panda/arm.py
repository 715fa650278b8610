"""A Franka Panda in pybullet, with a camera on its wrist, a cube and a plate."""

from __future__ import annotations

from functools import cache
from typing import TypeAlias

import numpy as np
import pybullet
import pybullet_data
from numpy.typing import ArrayLike, NDArray
from pybullet_utils.bullet_client import BulletClient

Vector: TypeAlias = NDArray[np.float64]

JOINTS, FINGERS, FINGERTIPS = range(7), (9, 10), 11
HOME = (0, -0.3, 0, -2.4, 0, 2.1, 0.785)
DOWN, UPRIGHT = (1, 0, 0, 0), (0, 0, 0, 1)

# In metres: half the cube's side, the plate's radius, the most that the hand moves in a step, and a finger's travel.
CUBE, PLATE, STRIDE, TRAVEL = 0.02, 0.045, 0.025, 0.04

# The camera sits ahead of the fingertips and above them, and looks at a point below them.
EYE, GAZE, PIXELS, DEGREES = np.array([0.09, 0, 0.05]), np.array([0.02, 0, -0.06]), 64, 100


class Arm:
    """The simulator. A control step is a twentieth of a second."""

    def __init__(self) -> None:
        self.bullet = bullet = BulletClient(pybullet.DIRECT)
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(fixedTimeStep=1 / 160, numSolverIterations=30, deterministicOverlappingPairs=1)
        self.robot = bullet.loadURDF(f"{pybullet_data.getDataPath()}/franka_panda/panda.urdf", useFixedBase=True)
        gear = bullet.createConstraint(
            self.robot, 9, self.robot, 10, pybullet.JOINT_GEAR, (1, 0, 0), (0,) * 3, (0,) * 3
        )
        bullet.changeConstraint(gear, gearRatio=-1, erp=0.1, maxForce=50)
        self.box((1, 1, 0.05), (0.75, 0.72, 0.65, 1), mass=0, at=(0.5, 0, -0.05))
        self.cube_body = self.box((CUBE,) * 3, (0.85, 0.1, 0.1, 1), mass=0.05, at=(0.5, 0, CUBE))
        disc = bullet.createVisualShape(
            pybullet.GEOM_CYLINDER, radius=PLATE, length=0.002, rgbaColor=(0.1, 0.2, 0.8, 1)
        )
        self.plate_body = bullet.createMultiBody(baseVisualShapeIndex=disc)
        for body, link in [(self.cube_body, -1), *((self.robot, finger) for finger in FINGERS)]:
            bullet.changeDynamics(body, link, lateralFriction=1.2)
        self.start = bullet.saveState()

    def box(self, halves: ArrayLike, colour: ArrayLike, mass: float, at: ArrayLike) -> int:
        solid = self.bullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=halves)
        look = self.bullet.createVisualShape(pybullet.GEOM_BOX, halfExtents=halves, rgbaColor=colour)
        return int(self.bullet.createMultiBody(mass, solid, look, at))

    def reset(self, joints: Vector, cube: Vector, plate: Vector) -> None:
        self.bullet.restoreState(self.start)
        for joint, position in zip((*JOINTS, *FINGERS), (*joints, TRAVEL, TRAVEL), strict=True):
            self.bullet.resetJointState(self.robot, joint, position)
        self.put(self.cube_body, np.append(cube, CUBE))
        self.put(self.plate_body, np.append(plate, 0))

    def put(self, body: int, position: Vector) -> None:
        self.bullet.resetBasePositionAndOrientation(body, position, UPRIGHT)
        self.read()

    def read(self) -> None:
        bullet = self.bullet
        self.hand = np.array(bullet.getLinkState(self.robot, FINGERTIPS, computeForwardKinematics=True)[4])
        self.opening = float(sum(finger[0] for finger in bullet.getJointStates(self.robot, FINGERS)))
        self.cube, self.plate = (
            np.array(bullet.getBasePositionAndOrientation(body)[0]) for body in (self.cube_body, self.plate_body)
        )

    def step(self, move: Vector, opens: bool) -> None:
        """`move` is in strides. The hand keeps pointing down, and stays above the table."""
        bullet, wanted = self.bullet, np.maximum(self.hand + STRIDE * np.clip(move, -1, 1), (-1, -1, 0.012))
        joints = bullet.calculateInverseKinematics(self.robot, FINGERTIPS, wanted, DOWN, residualThreshold=1e-4)[:7]
        control, forces = pybullet.POSITION_CONTROL, [87] * 4 + [30] * 3
        bullet.setJointMotorControlArray(self.robot, JOINTS, control, joints, forces=forces, positionGains=[0.15] * 7)
        for finger in FINGERS:
            bullet.setJointMotorControl2(self.robot, finger, control, TRAVEL * opens, force=20, maxVelocity=0.12)
        for _ in range(8):
            bullet.stepSimulation()
        self.read()

    def picture(self) -> NDArray[np.uint8]:
        view = self.bullet.computeViewMatrix(self.hand + EYE, self.hand + GAZE, (1, 0, 0))
        lens = self.bullet.computeProjectionMatrixFOV(DEGREES, 1, 0.01, 2)
        pixels = self.bullet.getCameraImage(PIXELS, PIXELS, view, lens, flags=pybullet.ER_NO_SEGMENTATION_MASK)[2]
        return np.array(pixels, np.uint8).reshape(PIXELS, PIXELS, 4)[..., :3]


@cache
def shared_arm() -> Arm:
    """Loading takes longer than an episode, so the worlds take turns in one simulator."""
    return Arm()
