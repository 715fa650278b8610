from pathlib import Path

import numpy as np
import pytest

import subgoal

TASKS = Path(__file__).parents[2] / "fixtures/tasks"
FILES = TASKS / "drawer-search.pddl", TASKS / "drawer-search-3.json"


def test_a_planner_keeps_the_belief_in_the_foreground_and_the_background():
    skills, scene = subgoal.read_task(*FILES)
    planner = subgoal.Planner(skills, scene)
    first = planner.plan(budget=2000).tree[0]
    assert first["subgoal"].arguments == ("top",) and [it["saw"] for it in first["outcomes"]] == [True, False]
    planner.observe_facts(["(open top)"], did="(pull top)", saw=np.False_)
    assert planner.belief.confidences["(has-key low)"] == pytest.approx(0.4)
    with pytest.raises(subgoal.InputError, match="True or False"):
        planner.observe(scene, did="(tug middle)", saw=0.3)
    with planner.start(budget=2000) as search:
        search.observe(scene.replace(add=["(open top)", "(open low)"]), did="(pull low)", saw=True)
        assert search.wait().decision.subgoal == "(take low)"
    assert not subgoal.plan(*FILES, cut=0.5).certified


def test_an_evaluator_reads_probabilities():
    seen = []

    def evaluator(states, subgoals):
        seen.append(states.chances("stuck")[0, states.objects.index("middle")])
        return np.full(len(states), 0.5)

    subgoal.plan(*FILES, evaluator=evaluator, budget=1)
    assert seen[0] == pytest.approx(0.4)


class Cabinet:
    """The key is in the last place that anyone looks."""

    def __init__(self, scene):
        self.now, self.aim, self.is_done = scene, None, False

    def scene(self):
        return self.now

    def observe(self, aim):
        self.aim = aim
        return subgoal.Observation(aim.skill, [float(self.is_done)])

    def act(self, action):
        (drawer,), self.is_done = self.aim.arguments, True
        if self.aim.skill != "tug":
            self.now = self.now.replace(add=["(holding-key)" if self.aim.skill == "take" else f"(open {drawer})"])

    def sensed(self, aim):
        self.is_done = False
        return None if aim.skill == "take" else aim.skill != "tug" and aim.arguments == ("middle",)


class Twitch:
    def draw(self, observation, count, seed):
        return np.zeros((count, 1, 1))

    def done(self, observation):
        return observation.features[0]


def test_an_agent_is_told_what_its_skills_sensed():
    skills, scene = subgoal.read_task(*FILES)
    run = subgoal.Agent(skills, Twitch(), budget=2000).run(Cabinet(scene))
    tries = [it["subgoal"] for it in run.events if it["event"] == "began"]
    assert run.success and tries[-2:] == ["(pull middle)", "(take middle)"]
    assert sorted(tries[:2]) == ["(pull low)", "(pull top)"] and not run.warnings


class Shelf:
    """A grasp works three times in ten. The detector is never quite sure, and never says the same twice."""

    def __init__(self, seed):
        self.luck, self.is_held, self.is_done = np.random.default_rng(seed), False, False

    def scene(self):
        held = self.luck.uniform(0.9, 0.99) if self.is_held else self.luck.uniform(0.01, 0.1)
        return {"graph": {"goal": "(held cup)"}, "nodes": [{"id": "cup", "held": held}]}

    def observe(self, aim):
        return subgoal.Observation(aim.skill, [float(self.is_done)])

    def act(self, action):
        self.is_held, self.is_done = self.is_held or not self.is_done and self.luck.random() < 0.3, True

    def sensed(self, aim):
        self.is_done = False


def test_an_agent_goes_by_a_detector_that_is_never_sure():
    skills = subgoal.Skills.from_pddl("""(define (domain d) (:predicates (held ?x) (dropped))
      (:action grasp :parameters (?x) :effect (probabilistic 0.3 (held ?x))))""")
    for world in map(Shelf, range(8)):
        run = subgoal.Agent(skills, Twitch(), budget=200).run(world)
        assert world.is_held and run.steps < 240, run
