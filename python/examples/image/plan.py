"""From an image to a plan: a pretrained detector gives boxes, rules give their relations, and the search does the rest.

pip install torch transformers timm
python python/examples/image/plan.py table.jpg "(stowed cup1)"
"""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

import networkx
from transformers import pipeline
from transformers.image_utils import load_image

import subgoal

# The detector's classes that things stand on.
FURNITURE = {"dining-table", "bench", "bed", "chair", "couch"}


def detect(path: Path, detector: str, least_score: float) -> networkx.DiGraph[str]:
    """A node for each thing in the image, named by its class and counted from the left: `cup1`, `cup2`.

    The detector's score is the probability that the thing is really there.
    """
    image = load_image(str(path))
    detections = pipeline("object-detection", detector)(image, threshold=least_score)
    scene: networkx.DiGraph[str] = networkx.DiGraph()
    counts: Counter[str] = Counter()
    for detection in sorted(detections, key=lambda it: it["box"]["xmin"]):
        label, box = detection["label"].replace(" ", "-"), detection["box"]
        counts[label] += 1
        corners = [box["xmin"], image.height - box["ymax"], box["xmax"], image.height - box["ymin"]]
        kind = "furniture" if label in FURNITURE else "item"
        scene.add_node(f"{label}{counts[label]}", type=kind, box=corners, real=detection["score"])
    return scene


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image", type=Path)
    parser.add_argument("goal", help="a formula over the predicates of rules.pddl")
    parser.add_argument("--detector", default="facebook/detr-resnet-50", help="a name on Hugging Face, or a folder")
    parser.add_argument("--least-score", type=float, default=0.8, help="below this, a detection is left out")
    arguments = parser.parse_args()
    if not arguments.image.is_file():
        parser.error(f"{arguments.image} is no file")

    scene = detect(arguments.image, arguments.detector, arguments.least_score)
    print("Seen:", ", ".join(scene) or "nothing")
    scene.graph.update(goal=arguments.goal, always="(not (dropped))")
    try:
        decision = subgoal.Planner(subgoal.Skills.read(Path(__file__).with_name("rules.pddl")), scene).plan()
    except subgoal.InputError as error:
        parser.exit(2, f"{error}\n")
    print(f"P(goal): {decision.value:.3f}", *decision.plan, sep="\n")


if __name__ == "__main__":
    main()
