"""Plans with a sampler and a simulator of its own: two pucks must come to rest in the far zone, and none fall off."""

import numpy as np
from numpy.typing import NDArray

import subgoal

SKILLS = """(define (domain shuffleboard)
  (:predicates (ready ?p)) (:functions (x ?p) (friction ?p))
  (:action push :parameters (?p) :control (?speed) :precondition (and (ready ?p) (> ?speed 0))
    :effect (and (not (ready ?p)) (assign (x ?p) 2.5))))"""

START = {
    "graph": {"goal": "(forall (?p) (and (>= (x ?p) 2.2) (<= (x ?p) 2.8)))"},
    "nodes": [
        {"id": "red", "ready": True, "x": 0, "friction": 0.1},
        {"id": "blue", "ready": True, "x": 0, "friction": 0.2},
    ],
}


def sampler(scene: subgoal.Scene, call: subgoal.Call, k: int, seed: int) -> NDArray[np.float64]:
    """Speeds at which the puck slides roughly as far as the zone."""
    friction = scene.number("friction", *call.arguments)
    return np.sqrt(2 * 9.81 * friction * np.random.default_rng(seed).uniform(1.8, 3.2, size=(k, 1)))


def simulator(scene: subgoal.Scene, call: subgoal.Call, seed: int) -> subgoal.Scene | None:
    """The arm's speed is off by a few per cent, and the table ends at 3 metres."""
    puck = call.arguments[0]
    speed = call.control[0] * np.random.default_rng(seed).normal(1, 0.025)
    x = speed**2 / (2 * 9.81 * scene.number("friction", puck))
    return None if x > 3 else scene.replace(remove=[("ready", puck)], numbers={("x", puck): x})


def play(seed: int) -> bool:
    scene = subgoal.Scene.of(START)
    planner = subgoal.Planner(subgoal.Skills.from_pddl(SKILLS), scene, sampler=sampler, simulator=simulator, seed=seed)
    while (decision := planner.plan(simulations=2000)).subgoal:
        print(f"{decision.subgoal}: value {decision.value:.2f} after {decision.simulations} simulations")
        # The real table is the simulator with luck that the search has not seen.
        after = simulator(scene, decision.subgoal, 2**32 + 10 * seed + len(scene.facts))
        if after is None:
            return False
        planner.observe(scene := after)
    return decision.status == "goal"


if __name__ == "__main__":
    print("Both are in the zone." if play(seed=0) else "It missed.")
