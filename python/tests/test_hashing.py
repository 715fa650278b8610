import os
import subprocess
import sys

SCRIPT = """
import dataclasses, random, subgoal

@dataclasses.dataclass(frozen=True)
class Place:
    name: str

for wrap in (str, Place, lambda name: (None, frozenset([name, "x"]))):
    seeds = []

    class Walk:
        def status(self, state):
            return "open"

        def subgoals(self, state):
            return {"north", "south", "east"}

        def sample(self, state, move, seed):
            seeds.append((move, seed))
            return wrap(random.Random(seed).choice("abcdef"))

    subgoal.Search(Walk()).plan(wrap("a"), budget=30)
    assert len(seeds) > 10
    print(seeds)
"""


def test_a_domain_with_text_in_its_states_draws_alike_in_every_process():
    def draws(seed):
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | {"PYTHONHASHSEED": seed})

    assert draws("1") == draws("2")
