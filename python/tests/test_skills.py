import pickle

import networkx
import numpy as np
import pytest

import subgoal

LAMPS = """(define (domain lamps) (:predicates (off ?x) (lit ?x) (blue ?x) (warm ?x))
  (:action light :parameters (?x) :precondition (off ?x) :effect (and (lit ?x) (warm ?x) (not (off ?x)))))"""


def lamps(blue, *, count=2):
    scene = networkx.DiGraph(goal=f"(and {' '.join(f'(lit l{it})' for it in range(count))})")
    scene.add_nodes_from((f"l{it}", {"off": True, "blue": blue}) for it in range(count))
    return scene


@pytest.fixture(scope="module")
def log():
    """Every lamp in it is blue."""
    return subgoal.collect(subgoal.Skills.from_pddl(LAMPS), [lamps(True)], episodes=60, whole_scenes=True)


def test_a_model_keeps_the_skills_that_it_learned(log, tmp_path):
    subgoal.train_value(None, log, steps=10, budget=500, out=tmp_path)
    model = subgoal.Model.load(tmp_path)
    assert model.skills.pddl == subgoal.train_skills(log).skills.pddl == (tmp_path / "learned-skills.pddl").read_text()
    skills = pickle.loads(pickle.dumps(model.skills))
    assert len(subgoal.Planner(skills, lamps(True, count=3), model=model).plan().plan) == 3
    assert subgoal.train_value(subgoal.Skills.from_pddl(LAMPS), log, steps=10, budget=500).skills is None


def test_wrong_skills_are_found_refused_and_mended(log):
    wrong = subgoal.Skills.from_pddl(LAMPS.replace(" (not (off ?x))", ""))
    audit = subgoal.check_log(wrong, log)
    (it,) = audit.findings
    assert (it.skill, it.formula, it.count, it.contradicts) == ("light", "(not (off ?x))", 120, True)
    assert it.example.startswith("episodes[0], step 1") and it.message in str(audit)
    with pytest.raises(subgoal.InputError, match=r"(?s)contradicts.*\(not \(off \?x\)\).*--from"):
        subgoal.train_value(wrong, log)
    mended = subgoal.train_skills(log, skills=wrong)
    assert len(mended.changes) == 1 and not subgoal.check_log(mended.skills, log).findings


class Room:
    """Lighting works on any lamp that is off. Half of the rooms have blue ones."""

    def __init__(self, seed):
        self.lamps, self.wanted = lamps(seed % 2 == 0), None

    def scene(self):
        return self.lamps.copy()

    def observe(self, wanted):
        self.wanted = self.lamps.nodes[wanted.arguments[0]]
        return subgoal.Observation("light", [0.0])

    def act(self, action):
        self.wanted |= {"off": False, "lit": True, "warm": True}
        return "open"


class Press:
    def draw(self, observation, count, seed):
        return np.ones((1, 1))


def test_improving_tries_a_condition_that_the_log_never_tested_and_drops_it(log, tmp_path):
    first = subgoal.train_value(None, log, steps=10, budget=500)

    class Rooms:
        skills = first.skills

        def world(self, case):
            return Room(case.seed)

    assert not subgoal.Planner(first.skills, lamps(False)).plan().plan
    model = subgoal.improve(Rooms(), Press(), model=first, rounds=1, episodes=80, steps=10, budget=500, out=tmp_path)
    before, after = (it["held_out_successes"] for it in model.report["rounds"])
    assert before < 16 and after == 20
    assert "Mended: dropped the condition (blue ?x)" in model.skills.pddl
    assert len(subgoal.Planner(model.skills, lamps(False), model=model).plan().plan) == 2
