"""The worlds `plug-insertion`, `drawer-packing`, `tote-packing` and `conveyor-picking`, and their shipped networks."""

from __future__ import annotations

import copy
import json
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

from . import _hooks, _native
from ._networks import Contrastive, CorrectionHead, FlowPolicy, Model
from ._parts import Cause, Observation, Solid, Status, Subgoal
from ._tasks import Scene, Skills

__all__ = ["Shipped", "Simulation", "shipped"]


@dataclass(frozen=True, kw_only=True)
class Shipped:
    """A world's skills and networks. `rtc_policy` can bridge a delay of up to 16 steps.

    `corrector` is for `policy`. `tote-packing` has no `verifier`.
    """

    skills: Skills
    model: Model
    policy: FlowPolicy
    rtc_policy: FlowPolicy
    verifier: Contrastive | None
    corrector: CorrectionHead | None = None


def shipped(world: str, *, device: str = "cpu") -> Shipped:
    """What is shipped for `world`."""
    skills, model, policy, rtc_policy, corrector, verifier = _native.shipped(world, device)
    return Shipped(
        skills=Skills(skills),
        model=Model(model),
        policy=FlowPolicy(policy),
        rtc_policy=FlowPolicy(rtc_policy),
        corrector=CorrectionHead(corrector),
        verifier=None if verifier is None else Contrastive(verifier),
    )


class Simulation:
    """One scene of a world, as `subgoal run` meets it under the same `seed` and `episode`. It is a `World`."""

    def __init__(
        self,
        world: str,
        *,
        split: Literal["seen", "unseen"] = "seen",
        seed: int = 0,
        episode: int = 0,
        disturb: bool = False,
    ) -> None:
        self._native = _native.Simulation(world, split, seed, episode, disturb)

    def scene(self) -> Scene:
        """The scene graph now."""
        return Scene(self._native.scene())

    def observe(self, subgoal: Subgoal | str) -> Observation:
        """What the policy needs to work on `subgoal`."""
        return _hooks.observation(self._native.observe(str(subgoal)))

    def act(self, action: ArrayLike) -> Status:
        """Takes one step towards a setpoint in metres. Above 0.5, the fourth number closes the fingers.

        In `tote-packing` a fifth is the turn of the wrist, in radians. In `conveyor-picking` the first three are a
        velocity, in metres a second.
        """
        status: Status = json.loads(self._native.act(_hooks.floats(action).tolist()))
        return status

    def wait(self) -> Status:
        """Lets one step pass while the gripper holds still."""
        status: Status = json.loads(self._native.act(None))
        return status

    def cause(self) -> Cause | None:
        """Why the episode has failed, if it has."""
        told = self._native.cause()
        return None if told is None else Cause(*told)

    def disturbances(self) -> list[Cause]:
        """The pushes and slips since the last call."""
        return [Cause(*told) for told in self._native.disturbances()]

    def shapes(self) -> list[Solid]:
        """What a replay draws."""
        return [Solid(corners, pose, name=name, kind=kind) for name, kind, corners, pose in self._native.shapes()]

    def fork(self) -> Simulation:
        """An undisturbed copy, in which a belt keeps its speed."""
        fork = copy.copy(self)
        fork._native = self._native.fork()
        return fork
