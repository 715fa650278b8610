"""Holds `subgoal plan` against Storm, on seeded random tasks with hidden facts.

pip install stormpy
python benches/peers/storm.py target/release/subgoal
"""

from __future__ import annotations

import json
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import stormpy
import stormpy.pomdp

TASKS, BOXES, LOOKS = 40, 3, 3


@dataclass
class Box:
    """How likely the ring is in it, the risk of a look inside, and how often that is right."""

    chance: float
    risk: float
    accuracy: float


def pddl(boxes: list[Box]) -> str:
    skills = "".join(
        f"""(:action look{n} :precondition (>= (looks) 1) :observe (probabilistic {it.accuracy} (in{n}))
              :effect (and (decrease (looks) 1) (probabilistic {it.risk} (broken))))
            (:action take{n} :precondition (in{n}) :effect (won))"""
        for n, it in enumerate(boxes)
    )
    facts = " ".join(f"(in{n})" for n in range(BOXES))
    start = " ".join(f"{it.chance} (in{n})" for n, it in enumerate(boxes))
    return f"""(define (domain d) (:predicates {facts} (won) (broken)) (:functions (looks)) {skills})
        (define (problem p) (:domain d) (:init (= (looks) {LOOKS}) (probabilistic {start}))
          (:goal (won)) (:constraints (always (not (broken)))))"""


def prism(boxes: list[Box]) -> str:
    """A `phase` is 0 before the ring is hidden, 1 in play, 2 won and 3 lost."""
    chances = [*(it.chance for it in boxes), round(1 - sum(it.chance for it in boxes), 9)]
    lines = ["[hide] phase=0 -> " + " + ".join(f"{it}:(ring'={n})&(phase'=1)" for n, it in enumerate(chances)) + ";"]
    for n, it in enumerate(boxes):
        right, wrong = (f"(1-{it.risk})*{share}:(looks'=looks-1)" for share in (it.accuracy, f"(1-{it.accuracy})"))
        ways = f"{it.risk}:(phase'=3) + {right}&(saw'=(ring={n})) + {wrong}&(saw'=(ring!={n}))"
        lines += [f"[look{n}] phase=1 & looks>0 -> {ways};", f"[take{n}] phase=1 -> (phase'=(ring={n} ? 2 : 3));"]
    variables = f"phase:[0..3]; ring:[0..{BOXES}]; looks:[0..{LOOKS}] init {LOOKS}; saw:bool;"
    body = "\n".join([variables, *lines, "[end] phase>1 -> true;"])
    return f'pomdp observables phase, looks, saw endobservables module m {body} endmodule label "won" = phase=2;'


def by_storm(path: Path) -> float:
    program = stormpy.parse_prism_program(str(path))
    goal = stormpy.parse_property('Pmax=? [F "won"]', program)
    return float(stormpy.pomdp.verify_with_belief_unfolding(stormpy.build_model(program, [goal]), goal).value)


def main() -> None:
    worst = 0.0
    with TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "task.pddl"), Path(folder, "task.prism")
        for rng in map(random.Random, range(TASKS)):
            boxes = [
                Box(rng.randint(5, 33) / 100, rng.randint(1, 15) / 100, rng.randint(60, 99) / 100) for _ in range(BOXES)
            ]
            ours.write_text(pddl(boxes))
            theirs.write_text(prism(boxes))
            answer = json.loads(subprocess.check_output([sys.argv[1], "plan", ours, "--json"]))
            value = by_storm(theirs)
            worst = max(worst, abs(answer["lower"] - value), abs(answer["upper"] - value))
    print(f"Over {TASKS} tasks, our bounds are at most {worst:.1e} from Storm's value.")
    sys.exit(worst > 1e-5)


if __name__ == "__main__":
    main()
