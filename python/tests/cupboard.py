"""A chore with a hidden fact and a skill that may do nothing, for the tests of ROS and of behaviour trees."""

DOMAIN = """(define (domain cupboard)
  (:requirements :typing :negative-preconditions :probabilistic-effects)
  (:types door)
  (:predicates (has-cup ?d - door) (open ?d - door) (held) (served) (broken))
  (:action look :parameters (?d - door) :precondition (not (open ?d)) :effect (open ?d) :observe (has-cup ?d))
  (:action grasp :parameters (?d - door) :precondition (and (open ?d) (has-cup ?d) (not (held)))
    :effect (probabilistic 0.6 (held)))
  (:action serve :precondition (held) :effect (probabilistic 0.95 (served) 0.05 (broken))))"""

# The cup is behind the less likely door, and the first grasp misses.
STEPS = ["(look left)", "(look right)", "(grasp right)", "(grasp right)", "(serve)"]


class Cupboard:
    def __init__(self, misses=1):
        self.facts, self.misses, self.done = [], misses, []

    def scene(self):
        """What a detector gives: the facts in sight, and always the same guess at the cup."""
        guess = {"(has-cup left)": 0.6, "(has-cup right)": 0.2}
        graph = {"goal": "(served)", "always": "(not (broken))", "facts": list(self.facts), "one_of": [guess]}
        return {"graph": graph, "nodes": [{"id": door, "type": "door"} for door in ("left", "right")], "edges": []}

    def do(self, subgoal):
        """Returns whether the try worked, and what its sensor said."""
        self.done.append(subgoal)
        skill, *doors = subgoal[1:-1].split()
        if skill == "look":
            self.facts.append(f"(open {doors[0]})")
            return True, doors == ["right"]
        if skill == "grasp" and self.misses > 0:
            self.misses -= 1
            return False, None
        self.facts.append("(held)" if skill == "grasp" else "(served)")
        return True, None
