"""An episode, logged to Rerun as it runs. It needs the extra `subgoal[rerun]`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import rerun as rr

from ._agent import Agent, Run
from ._native import InputError
from ._parts import Floats, World, WorldStatus
from ._tasks import Scene, Skills

__all__ = ["run"]

WARNINGS = ("alarm", "fired", "gave-up", "drifted", "disturbed")


@dataclass
class _Timeline:
    """What the episodes so far have left in a recording."""

    next_step: int = 0
    shown: set[str] = field(default_factory=set)


_TIMELINES: dict[str | None, _Timeline] = {}


def run(agent: Agent, world: World, *, recording: rr.RecordingStream | None = None, **options: Any) -> Run:
    """`agent.run(world, **options)`, logged to `recording`, or else to the one that `rerun.init` made."""
    recording = recording or rr.get_data_recording()
    if recording is None:
        raise InputError("there is no recording to log to: give one, or call `rerun.init` first")
    logged = _Logged(world, recording, has_scene_graphs=isinstance(agent.task, Skills))
    return agent.run(logged, on_event=logged.event, **options)


class _Logged:
    """A world that logs what it shows. A fork of it is the plain world's, so what is only simulated is not logged."""

    def __init__(self, world: Any, recording: rr.RecordingStream, *, has_scene_graphs: bool) -> None:
        self._world, self._recording, self._has_scene_graphs = world, recording, has_scene_graphs
        self._timeline = _TIMELINES.setdefault(recording.get_recording_id(), _Timeline())
        self._step, self._first = 0, self._timeline.next_step
        for root in ("world", "scene"):
            recording.log(root, rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
        for path in sorted(self._timeline.shown):
            self._clear(path)
        self._log_solids()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world, name)

    def scene(self) -> Any:
        scene = self._world.scene()
        if self._has_scene_graphs:
            scene = Scene.of(scene)
            self._log_boxes(scene)
        return scene

    def act(self, action: Floats, /) -> WorldStatus | None:
        return self._after_step(self._world.act(action))

    def wait(self) -> WorldStatus | None:
        return self._after_step(self._world.wait())

    def event(self, event: dict[str, Any]) -> None:
        what, step = event["event"], event["step"]
        level = "ERROR" if event.get("stop", "goal") != "goal" else "WARN" if what in WARNINGS else "INFO"
        self._log(step, "events", rr.TextLog(event["text"], level=level))
        if what == "planned" and event["value"] is not None:
            self._log(step, "value", rr.Scalars(event["value"]))
        if "plan" in event:
            self._log(step, "plan", rr.TextDocument("\n".join(event["plan"])))
        if what in ("began", "switched"):
            self._log(step, "subgoal", rr.TextDocument(event["subgoal"]))
        if "reading" in event:
            path = f"triggers/{event.get('trigger', 'gate')}"
            self._log(step, path, rr.Scalars(event["reading"]), rr.SeriesPoints(markers="circle", marker_sizes=4))

    def _after_step(self, status: WorldStatus | None) -> WorldStatus | None:
        self._step += 1
        self._log_solids()
        return status

    def _log(self, step: int, path: str, *parts: Any) -> None:
        self._timeline.next_step = self._first + self._step + 1
        if not isinstance(parts[0], rr.Scalars | rr.TextLog):
            self._timeline.shown.add(path)
        self._recording.set_time("step", sequence=self._first + step)
        self._recording.log(path, *parts)

    def _clear(self, path: str) -> None:
        self._log(self._step, path, rr.Clear(recursive=False))
        self._timeline.shown.remove(path)

    def _log_solids(self) -> None:
        for number, solid in enumerate(self._world.shapes() if hasattr(self._world, "shapes") else ()):
            path, pose = f"world/{number}", np.asarray(solid.pose)
            if self._step == 0:
                low, high = np.min(solid.corners, axis=0), np.max(solid.corners, axis=0)
                self._log(0, path, rr.Boxes3D(mins=[low], sizes=[high - low], labels=solid.name))
            self._log(self._step, path, rr.Transform3D(translation=pose[:3], quaternion=rr.Quaternion(xyzw=pose[3:])))

    def _log_boxes(self, scene: Scene) -> None:
        nodes = scene.to_dict()["nodes"]
        for path, kind, axes in (("scene/boxes", rr.Boxes3D, 3), ("plane/boxes", rr.Boxes2D, 2)):
            boxes = {node["id"]: node["box"] for node in nodes if np.shape(node.get("box")) == (2 * axes,)}
            if boxes:
                low, high = np.hsplit(np.array(list(boxes.values())), 2)
                self._log(self._step, path, kind(mins=low, sizes=high - low, labels=list(boxes)))
            elif path in self._timeline.shown:
                self._clear(path)
