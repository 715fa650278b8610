import json
import random
import subprocess
import sys
from pathlib import Path

import subgoal

SCRIPT = Path(__file__).parents[2] / "examples/risk_network.py"
DOMAIN = """(define (domain row) (:predicates (there ?t))
    (:action take :parameters (?t) :precondition (there ?t) :effect (not (there ?t))))"""


def scene(heights, gone=()):
    nodes = [{"id": f"t{it}", "height": height, "there": it not in gone} for it, height in enumerate(heights)]
    return {"graph": {"goal": "(and (not (there t0)) (not (there t1)))"}, "nodes": nodes}


def test_the_network_learns_to_take_the_taller_thing_first(tmp_path):
    rng, episodes = random.Random(0), []
    for _ in range(300):
        heights, first = [rng.random(), rng.random()], rng.randrange(2)
        steps = [{"subgoal": f"(take t{first})", "scene": scene(heights, [first])}]
        is_knocked = heights[first] < max(heights) and rng.random() < 0.8
        if not is_knocked:
            steps.append({"subgoal": f"(take t{1 - first})", "scene": scene(heights, [0, 1])})
        episodes.append({"scene": scene(heights), "steps": steps, "end": "failure" if is_knocked else "goal"})
    subgoal.write_episodes(tmp_path / "log.jsonl", episodes)
    (tmp_path / "row.pddl").write_text(DOMAIN)
    (tmp_path / "scene.json").write_text(json.dumps(scene([0.2, 0.8])))
    command = [sys.executable, SCRIPT, "row.pddl", "log.jsonl", "scene.json", "there"]
    value, *plan = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.splitlines()
    assert plan == ["(take t1)", "(take t0)"] and float(value.split()[1]) > 0.9
