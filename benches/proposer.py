"""How often a proposer's first choice serves the goal, for docs/results.md. It needs the Python package.

Usage: proposer.py SUBGOAL_BINARY [--lm MODEL]
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from subgoal import Rate

DISHES = ["bowl", "plate", "glass", "cup", "jug", "vase", "pan", "pot", "mug", "saucer"]
SCENES = 40
SKILLS = """(define (domain kitchen) (:predicates (on-counter ?d) (served ?d) (washed ?d))
  (:action serve :parameters (?d) :precondition (on-counter ?d) :effect (and (served ?d) (not (on-counter ?d))))
  (:action wash :parameters (?d) :precondition (on-counter ?d) :effect (and (washed ?d) (not (on-counter ?d)))))"""


def supper(rng: random.Random) -> tuple[dict[str, Any], str]:
    """Four dishes, of which one is to be served or washed, and the one subgoal of eight that does so."""
    dishes = rng.sample(DISHES, 4)
    wanted, (skill, state) = rng.choice(dishes), rng.choice([("serve", "served"), ("wash", "washed")])
    nodes = [{"id": dish, "on-counter": True} for dish in dishes]
    return {"graph": {"goal": f"({state} {wanted})"}, "nodes": nodes, "edges": []}, f"({skill} {wanted})"


def main() -> None:
    binary, *flags = sys.argv[1:]
    rng = random.Random(0)
    scenes, right = zip(*(supper(rng) for _ in range(SCENES)), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        skills, first = Path(folder, "skills.pddl"), Path(folder, "scene.json")
        skills.write_text(SKILLS)
        first.write_text(json.dumps(scenes[0]))
        command = [binary, "serve", str(skills), str(first), "--budget", "1", *flags]
        requests = "".join(json.dumps({"scene": scene}) + "\n" for scene in scenes)
        answers = subprocess.run(command, input=requests, stdout=subprocess.PIPE, text=True, check=True).stdout
    firsts = [
        max(json.loads(line)["candidates"], key=lambda it: it["prior"])["subgoal"] for line in answers.splitlines()
    ]
    print(Rate.of(chosen == wanted for chosen, wanted in zip(firsts, right, strict=True)))


if __name__ == "__main__":
    main()
