"""No build of `vision_msgs` is on PyPI. Where there is none, plain objects with its fields take the messages' place."""

import importlib.util
import json
import math
import re
from types import SimpleNamespace

import pytest
from conftest import ROOT
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3

import subgoal
from subgoal.ros import scene_of


def message(kind, **fields):
    if importlib.util.find_spec("vision_msgs") is None:
        return SimpleNamespace(**fields)
    return getattr(importlib.import_module("vision_msgs.msg"), kind)(**fields)


def results(scores):
    hypotheses = [message("ObjectHypothesis", class_id=name, score=score) for name, score in scores.items()]
    return [message("ObjectHypothesisWithPose", hypothesis=it) for it in hypotheses]


def flat(*scores, theta=0.0):
    center = message("Pose2D", position=message("Point2D", x=100.0, y=50.0), theta=theta)
    box = message("BoundingBox2D", center=center, size_x=40.0, size_y=20.0)
    detections = [message("Detection2D", id="", bbox=box, results=results(it)) for it in scores]
    return message("Detection2DArray", detections=detections)


def test_the_manuals_detections_give_a_plan_that_weighs_their_scores():
    sent, names = [], {}
    exec(re.search(r"```python\n(import json.*?)```", (ROOT / "docs/ros.md").read_text(), re.DOTALL)[1], names)
    detections = flat({"mug": 0.3, "wine glass": 0.6}, {"mug": 0.5, "cup": 0.3, "vase": 0.2}, {"vase": 0.9})
    names["on_detections"](detections, SimpleNamespace(publish=sent.append))
    skills = subgoal.Skills.from_pddl("""(define (domain d) (:types thing) (:predicates (cup ?x) (glass ?x) (has-cup))
      (:action fetch :parameters (?x - thing) :precondition (cup ?x) :effect (has-cup)))""")
    decision = subgoal.Planner(skills, json.loads(sent[0].data)["scene"]).plan()
    assert (decision.subgoal, decision.value) == ("(fetch thing-1)", pytest.approx(0.8))


def test_a_turned_box_gives_the_upright_one_around_it():
    assert scene_of(flat({}, theta=math.pi / 2), {})["nodes"][0]["box"] == pytest.approx([90, 30, 110, 70])
    # A third of a turn about the diagonal takes x to y, y to z and z to x.
    pose = Pose(position=Point(x=1.0, y=2.0, z=3.0), orientation=Quaternion(x=0.5, y=0.5, z=0.5, w=0.5))
    box = message("BoundingBox3D", center=pose, size=Vector3(x=0.2, y=0.4, z=0.6))
    detection = message("Detection3D", id="7", bbox=box, results=results({"41": 1.0}))
    scene = subgoal.Scene.of(scene_of(message("Detection3DArray", detections=[detection]), {"41": "cup"}))
    assert scene.attributes["thing-7"]["box"] == pytest.approx([0.7, 1.9, 2.8, 1.3, 2.1, 3.2])
    assert scene.confidences == {"(cup thing-7)": 1}


def test_scores_must_be_probabilities_but_for_rounding():
    classes = {"cup": "cup", "bowl": "bowl"}
    scene = subgoal.Scene.of(scene_of(flat({"cup": 0.7501, "bowl": 0.25}), classes))
    assert sum(scene.confidences.values()) == pytest.approx(1)
    for scores, cause in [({"cup": 87.0}, "no probability"), ({"cup": 0.8, "bowl": 0.7}, "add up to 1.500")]:
        with pytest.raises(subgoal.InputError, match=cause):
            scene_of(flat(scores), classes)
