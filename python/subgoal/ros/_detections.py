"""From a detector's message to a scene."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native import InputError

# How far the scores of one detection may add up to more than 1, as rounded ones do.
ROUNDING = 1e-3


def scene_of(message: Any, classes: Mapping[str, str], *, kind: str = "thing") -> dict[str, Any]:
    """A JSON scene from a `Detection2DArray` or a `Detection3DArray` of vision_msgs 4.

    Each detection is an object of the type `kind`, with the axis-aligned `box` around its own. It is named for its
    `id`, such as `thing-7`, or else for its place in the message.

    Args:
        classes: The predicate for each `class_id` that matters. At most one of them holds of an object, with its score
            as the probability. A detection with none of them is still an object, which may be in the way.
    """
    nodes, one_of = [], []
    for place, detection in enumerate(message.detections):
        name = f"{kind}-{detection.id or place}"
        chances: Counter[str] = Counter()
        for hypothesis in (result.hypothesis for result in detection.results):
            if not 0 <= hypothesis.score <= 1:
                raise InputError(f"{name} has the score {hypothesis.score}, which is no probability")
            if hypothesis.class_id in classes and hypothesis.score > 0:
                chances[f"({classes[hypothesis.class_id]} {name})"] += hypothesis.score
        total = sum(chances.values())
        if total > 1 + ROUNDING:
            raise InputError(f"the scores of {name} add up to {total:.3f}, but its classes must exclude each other")
        nodes.append({"id": name, "type": kind, "box": box_around(detection.bbox)})
        if chances:
            one_of.append({fact: chance / max(total, 1) for fact, chance in chances.items()})
    return {"graph": {"one_of": one_of}, "nodes": nodes, "edges": []}


def box_around(box: Any) -> list[float]:
    """The low corner and then the high one, of a `BoundingBox2D` or a `BoundingBox3D`."""
    at = box.center.position
    if hasattr(box, "size_x"):
        cos, sin = math.cos(box.center.theta), math.sin(box.center.theta)
        centre, size, rotation = [at.x, at.y], [box.size_x, box.size_y], np.array([[cos, -sin], [sin, cos]])
    else:
        turn = box.center.orientation
        cross = np.array([[0, -turn.z, turn.y], [turn.z, 0, -turn.x], [-turn.y, turn.x, 0]])
        centre, size = [at.x, at.y, at.z], [box.size.x, box.size.y, box.size.z]
        rotation = np.eye(3) + 2 * turn.w * cross + 2 * cross @ cross
    half = np.abs(rotation) @ size / 2
    return [float(number) for number in (*(centre - half), *(centre + half))]
